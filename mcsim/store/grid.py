"""A large float32 variable, which workers write a whole chunk at a time.

A chunk is Zarr's `bytes` codec followed by `crc32c`. Its content depends on its coordinates alone,
never on the array's shape: trials past the last are computed too. So a chunk can be written twice,
late or by another run without harm, and more trials never rewrite one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import google_crc32c
import numpy as np

from mcsim.arrays import Array
from mcsim.errors import RunError
from mcsim.store.location import Location

Index = tuple[int, ...]


@dataclass(frozen=True)
class Grid:
    name: str
    dims: tuple[str, ...]
    shape: Index
    chunks: Index
    may_hold_nan: bool = False

    @property
    def counts(self) -> Index:
        return tuple(-(-size // chunk) for size, chunk in zip(self.shape, self.chunks, strict=True))

    def indices(self, **fixed: int) -> Iterator[Index]:
        """Every chunk, or those at the `fixed` chunk positions."""
        pairs = zip(self.dims, self.counts, strict=True)
        return product(*([fixed[dim]] if dim in fixed else range(count) for dim, count in pairs))

    def key(self, index: Sequence[int]) -> str:
        return ".".join([f"{self.name}/c", *map(str, index)])

    def extent(self, index: Sequence[int]) -> tuple[range, ...]:
        """The part of the array that a chunk holds."""
        triples = zip(index, self.chunks, self.shape, strict=True)
        return tuple(range(i * chunk, min((i + 1) * chunk, size)) for i, chunk, size in triples)

    def write(self, location: Location, index: Sequence[int], values: Array) -> None:
        if values.shape != self.chunks:
            padding = [(0, chunk - n) for chunk, n in zip(self.chunks, values.shape, strict=True)]
            values = np.pad(values, padding, constant_values=np.nan)
        content = values.astype("<f4", copy=False).tobytes()
        location.put(self.key(index), content + _checksum(content))

    def read(self, location: Location, index: Sequence[int]) -> Array:
        values = self._read(location, index)
        if values is None:
            raise LostChunkError(f"{location}/{self.key(index)} is missing or corrupt")
        return values

    def is_sound(self, location: Location, index: Sequence[int]) -> bool:
        """A chunk is done when it passes its checksum and holds no NaN; there is no ledger."""
        values = self._read(location, index)
        return values is not None and (self.may_hold_nan or not np.isnan(values.min()))

    def _read(self, location: Location, index: Sequence[int]) -> Array | None:
        content = location.get(self.key(index))
        if (
            content is None
            or len(content) != 4 * np.prod(self.chunks) + 4
            or not is_intact(content)
        ):
            return None
        values = np.frombuffer(content, "<f4")[:-1].reshape(self.chunks)
        return values[tuple(slice(len(extent)) for extent in self.extent(index))]


class LostChunkError(RunError):
    """Something that this run wrote cannot be read back."""


def is_intact(content: bytes | None) -> bool:
    return content is not None and len(content) > 4 and _checksum(content[:-4]) == content[-4:]


def _checksum(content: bytes) -> bytes:
    return google_crc32c.value(content).to_bytes(4, "little")
