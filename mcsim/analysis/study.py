"""Any selection of a store's Dataset, as a grid of cells."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import product
from operator import add
from typing import Any, TypeVar

import dask
import numpy as np
import xarray as xr
from dask.system import CPU_COUNT

from mcsim.analysis.cell import Cell
from mcsim.analysis.scores import IN_MEMORY_SCORES, Units
from mcsim.arrays import Array
from mcsim.errors import InputError

Index = tuple[int, ...]
T = TypeVar("T")
POOLED = ("hypothesis", "draw", "trial")

_MOST_THREADS = 4
_WORTH_A_THREAD = range(2**16, IN_MEMORY_SCORES // 4)


class Study:
    """Pools `draw` and `trial`, or with by="draw" only `trial`, and keeps every other dimension."""

    def __init__(self, ds: xr.Dataset | xr.DataArray, by: str | None = None) -> None:
        if by not in (None, "draw"):
            raise InputError(
                f'by = {by!r}: must be "draw" or None; other dimensions are always kept'
            )
        self.ds = ds = ds.to_dataset(name="score") if isinstance(ds, xr.DataArray) else ds
        if "score" not in ds or "hypothesis" not in (*ds["score"].dims, *ds.coords):
            raise InputError("this needs a store's Dataset: `score`, with a `hypothesis` dimension")
        if not ds["score"].size:
            raise InputError("the selection holds no scores")
        self._by_draw = by == "draw" and "draw" in ds["score"].dims
        score = ds["score"].expand_dims([dim for dim in POOLED if dim not in ds["score"].dims])
        if "hypothesis" in score.coords and score["hypothesis"].values.tolist() != [0, 1]:
            score = score.reindex(hypothesis=[0, 1])
        self._score = score.variable.transpose(..., *POOLED)
        if score.dtype not in (np.float32, np.float64):
            self._score = self._score.astype(float)
        self._outer = [str(dim) for dim in self._score.dims[:-3]]
        self.dims = (*self._outer, *(["draw"] if self._by_draw else []))
        self.shape = tuple(score.sizes[dim] for dim in self.dims)

    @property
    def physical(self) -> bool:
        if "levels" in self.ds.attrs:
            return bool(self.ds.attrs["levels"] == "physical")
        return not {"snr", "snr_db"} & set(self.ds.coords)

    def map(self, measure: Callable[[Index, Cell], T]) -> dict[Index, T]:
        """`measure` of each cell, in row-major order. Cells in memory go on as many threads as
        Dask would use; a large cell uses those by itself."""
        threads = min(dask.config.get("num_workers", None) or CPU_COUNT, _MOST_THREADS)
        if threads == 1 or math.prod(self._score.shape[-3:]) not in _WORTH_A_THREAD:
            return dict(sorted((index, measure(index, cell)) for index, cell in self._cells()))
        futures: dict[Index, Future[T]] = {}
        with ThreadPoolExecutor(threads) as pool:
            waiting: deque[Future[T]] = deque()
            for index, cell in self._cells():
                futures[index] = pool.submit(measure, index, cell)
                waiting.append(futures[index])
                if len(waiting) > 2 * threads:
                    waiting.popleft().result()
        return {index: futures[index].result() for index in sorted(futures)}

    def _cells(self) -> Iterator[tuple[Index, Cell]]:
        """Each cell once, in the order that reads each chunk least often."""
        count, trials = self._score.shape[-2:]
        draws = self.ds["draw"].values.reshape(-1) if "draw" in self.ds.coords else np.arange(count)
        oceans = self._spread("ocean", -1, "draw") if "ocean" in self.ds.coords else None
        structure = [int(self.scalar(name) or 1) for name in ("stream_trials", "noise_segments")]
        knows, windows = self._spread("knows_ocean", False), self._spread("noise_windows", np.inf)
        indices = self._spread("detection_index", np.nan, "draw")
        runs = self._spread("tail_threshold", np.nan, "tail_run", "tail_pfa")
        has_runs = "tail_threshold" in self.ds
        run_draws = self.ds["tail_draw"].values if has_runs else np.empty(0)
        parts = [slice(i, i + 1) for i in range(count)] if self._by_draw else [slice(None)]
        units = cache(lambda own: Units.of(np.frombuffer(own, int), trials, *structure))
        common = {
            "physical": self.physical,
            "min_pfa": self.scalar("min_pfa"),
            "run_pfa": self.ds["tail_pfa"].values if has_runs else None,
        }
        places = [_positions(run_draws, draws[part]) for part in parts]
        for at, values in self._blocks():
            for number, part in enumerate(parts):
                index = indices[at][part]
                yield (
                    (*at, number)[: len(self.dims)],
                    Cell(
                        values[:, part],
                        units(
                            (draws if oceans is None else oceans[at])[part].astype(int).tobytes()
                        ),
                        knows_ocean=bool(knows[at]),
                        index=None if np.isnan(index).any() else index,
                        independent=float(windows[at]),
                        runs=runs[at] if has_runs else None,
                        run_draws=places[number],
                        **common,  # type: ignore[arg-type]
                    ),
                )

    def dataset(self, variables: Mapping[str, Array], **inner: Any) -> xr.Dataset:
        """Results over the kept dimensions, then the `inner` ones, with their coordinates."""
        kept = {
            name: coordinate.variable.compute()
            for name, coordinate in self.ds.coords.items()
            if set(coordinate.dims) <= set(self.dims)
            and name not in ("hypothesis", "trial", "ocean")
        }
        dims = (*self.dims, *inner)
        data = {name: (dims[: values.ndim], values) for name, values in variables.items()}
        attrs = {name: 1 for name in ("partial", "has_bound") if self.ds.attrs.get(name)}
        return xr.Dataset(data, kept | inner, attrs)

    def scalar(self, name: str) -> float | None:
        """`Dataset.where` gives a scalar the mask's dimensions."""
        return float(self.ds[name].max()) if name in self.ds else None

    def spread(self, name: str, default: Any) -> Array:
        """A variable's value in each cell."""
        values = self._spread(name, default)
        return np.broadcast_to(values[..., None] if self._by_draw else values, self.shape)

    def _spread(self, name: str, default: Any, *inner: str) -> Array:
        variable = self.ds[name].variable if name in self.ds else xr.Variable((), default)
        sizes = {**self.ds.sizes, **self._score.sizes}
        wanted = {dim: sizes.get(dim, 1) for dim in (*self._outer, *inner)}
        if extra := [dim for dim in variable.dims if dim not in wanted]:
            variable = variable.max(extra)
        return np.broadcast_to(variable.compute().set_dims(wanted).values, tuple(wanted.values()))

    def _blocks(self) -> Iterator[tuple[Index, Any]]:
        """Small cells are read many at a time. A large one stays a Dask array."""
        score = self._score
        outer, size = score.shape[:-3], math.prod(score.shape[-3:])
        if size > IN_MEMORY_SCORES:
            lazy = (
                score
                if score.chunks
                else score.chunk(dict.fromkeys(POOLED[1:], "auto") | dict.fromkeys(self._outer, 1))
            )  # type: ignore[arg-type]
            yield from ((at, lazy.data[at]) for at in np.ndindex(outer))
            return
        slab = [max(sizes) for sizes in score.chunks[:-3]] if score.chunks else [1] * len(outer)
        while math.prod(slab) * size > IN_MEMORY_SCORES:
            slab[np.argmax(slab)] = -(-max(slab) // 2)
        for axis in reversed(range(len(outer))):
            room = max(1, IN_MEMORY_SCORES // 2 // (math.prod(slab) * size))
            slab[axis] = min(outer[axis], slab[axis] * room)
        for corner in product(*(range(0, n, step) for n, step in zip(outer, slab, strict=True))):
            values = score[tuple(map(slice, corner, map(add, corner, slab)))].values
            for inside in np.ndindex(values.shape[:-3]):
                yield tuple(map(add, corner, inside)), values[inside]


def _positions(wanted: Array, among: Array) -> Array:
    places = {value: place for place, value in enumerate(among.tolist())}
    return np.array([places.get(value, -1) for value in wanted.tolist()], int)
