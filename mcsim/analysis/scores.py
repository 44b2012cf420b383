"""The scores behind one ROC curve, in memory or on Dask, and the units that vary independently."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import dask
import numpy as np

from mcsim.analysis.ruler import Ruler
from mcsim.arrays import Array

T = TypeVar("T")

IN_MEMORY_SCORES = 2**25
_PIECE_SCORES = 2**23
_PIECES_AT_ONCE = 32
_UNITS_WANTED = 512
_MOST_CLUSTERS = 1024
_FEWEST_STREAMS = 4


@dataclass(frozen=True)
class Units:
    """A table of clusters of ocean draws by groups of trials. Intervals come from its scatter."""

    clusters: Array
    """Of each draw. Draws of one ocean share a cluster."""
    groups: int
    run: int = 1
    """So many consecutive trials go to one group, because they share a stream."""
    crossed: bool = False
    """A group hears the same recorded noise in every draw."""

    @classmethod
    def of(cls, oceans: Array, trials: int, stream: int = 1, segments: int = 1) -> "Units":
        clusters = np.unique(oceans, return_inverse=True)[1] % _MOST_CLUSTERS
        if len(oceans) * trials < _FEWEST_STREAMS * stream and segments == 1:
            stream = max(1, stream // 8)  # too few streams to compare; their parts must do
        wanted = segments if segments > 1 else max(2, _UNITS_WANTED // (clusters.max() + 1))
        return cls(clusters, int(min(wanted, -(-trials // stream))), stream, segments > 1)

    @cached_property
    def shape(self) -> tuple[int, int]:
        return int(self.clusters.max()) + 1, self.groups

    def group_of(self, trials: range) -> Array:
        return np.arange(trials.start, trials.stop) // self.run % self.groups


@dataclass
class Piece:
    values: Array
    """(hypothesis, draw, trial)"""
    units: Units
    draws: range
    trials: range
    _codes: dict[Ruler, Array] = field(default_factory=dict)

    def codes(self, ruler: Ruler) -> Array:
        if ruler not in self._codes:
            self._codes[ruler] = ruler.codes(self.values)
        return self._codes[ruler]

    @cached_property
    def places(self) -> tuple[Array, Array]:
        """The cluster of each draw and the group of each trial."""
        return self.units.clusters[self.draws.start : self.draws.stop], self.units.group_of(
            self.trials
        )


@dataclass
class Scores:
    """`values` is a NumPy or Dask array (hypothesis, draw, trial). NaN is a trial not yet run."""

    values: Any
    units: Units

    def each(self, function: Callable[[Piece], T]) -> Iterator[T]:
        """One pass over the scores, in bounded memory."""
        if isinstance(self.values, np.ndarray):
            yield function(self._whole)
            return
        for first in range(0, len(self._pieces), _PIECES_AT_ONCE):
            # The closure keeps Dask from searching the function's tables for tasks.
            apply = dask.delayed(
                lambda values, where: function(Piece(values, *where())), pure=False
            )
            batch = self._pieces[first : first + _PIECES_AT_ONCE]
            yield from dask.compute(*(apply(*piece) for piece in batch))

    def total(self, function: Callable[[Piece], Array]) -> Array:
        return sum(self.each(function))  # type: ignore[return-value]

    @cached_property
    def _whole(self) -> Piece:
        _, draws, trials = self.values.shape
        return Piece(np.ascontiguousarray(self.values), self.units, range(draws), range(trials))

    @cached_property
    def _pieces(self) -> list[tuple[Any, Callable[[], tuple[Units, range, range]]]]:
        limit = _PIECE_SCORES * self.values.dtype.itemsize
        values = self.values.rechunk({0: 2, 1: "auto", 2: "auto"}, block_size_limit=limit)
        draws, trials = (
            [*map(range, e[:-1], e[1:])] for e in (np.cumsum((0, *c)) for c in values.chunks[1:])
        )
        blocks, units = values.to_delayed()[0], self.units
        return [
            (blocks[i, j], lambda i=i, j=j: (units, draws[i], trials[j]))  # type: ignore[misc]
            for i, j in np.ndindex(blocks.shape)
        ]
