"""What a store still lacks, found by checking its chunks."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import compress, islice, product
from typing import NamedTuple, TypeVar

from mcsim.store.grid import Grid, Index
from mcsim.store.layout import Layout, Role
from mcsim.store.location import Location
from mcsim.store.waveforms import waveform_chunks, waveform_parts

T = TypeVar("T")
U = TypeVar("U")


class WaveformJob(NamedTuple):
    role: Role
    part: int


class BlockJob(NamedTuple):
    """Positions count chunks."""

    points: Index
    draws: int
    trials: int
    detectors: tuple[int, ...]


class TailJob(NamedTuple):
    points: Index
    runs: int
    detector: int


class Missing(NamedTuple):
    waveforms: list[WaveformJob]
    blocks: list[BlockJob]
    tails: list[TailJob]

    def __bool__(self) -> bool:
        return bool(self.waveforms or self.blocks or self.tails)


def in_threads(function: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
    """`map`, for reads whose latency would add up. Few results wait at a time."""
    items = iter(items)
    with ThreadPoolExecutor(8) as pool:
        while batch := list(islice(items, 256)):
            yield from pool.map(function, batch)


def chunks_of_block(layout: Layout, job: BlockJob, detector: int) -> list[tuple[Grid, Index]]:
    fixed = _at(layout, job.points) | {"detector": detector, "draw": job.draws, "trial": job.trials}
    with_index = job.trials == 0 and layout.linear[detector]
    grids = [layout.score, *([layout.detection_index] if with_index else [])]
    return [(grid, index) for grid in grids for index in grid.indices(**fixed)]


def chunk_of_tail(layout: Layout, job: TailJob) -> tuple[Grid, Index]:
    fixed = _at(layout, job.points) | {"detector": job.detector, "tail_run": job.runs}
    return layout.tail_threshold, next(layout.tail_threshold.indices(**fixed))


def everything(layout: Layout) -> Missing:
    """Jobs of the same sweep points stand together, since they share a bank."""
    detectors, (draws, trials) = range(len(layout.labels)), layout.score.counts[-2:]
    every_detector, per_task = tuple(detectors), layout.tail_threshold.chunks[-2]
    return Missing(
        [
            WaveformJob(role, part)
            for role in layout.waveforms
            for part in waveform_parts(layout, role)
        ],
        [
            BlockJob(points, draw, trial, every_detector)
            for points, trial, draw in product(layout.point_chunks(), range(trials), range(draws))
        ],
        [
            TailJob(points, runs, detector)
            for points, detector in product(layout.point_chunks(), detectors)
            for runs in range(-(-layout.runs[detector] // per_task))
        ],
    )


def find_missing(layout: Layout, location: Location, among: Missing) -> Missing:
    """Those jobs, and of a block those detectors, with a chunk that is absent or corrupt."""
    begun = {grid.name for grid in layout.grids if next(location.keys(grid.name), None)}

    def lacking(chunks: list[tuple[Grid, Index]]) -> bool:
        return not all(g.name in begun and g.is_sound(location, index) for g, index in chunks)

    def rest_of(job: BlockJob) -> BlockJob:
        rest = tuple(d for d in job.detectors if lacking(chunks_of_block(layout, job, d)))
        return job if rest == job.detectors else job._replace(detectors=rest)

    waveforms = in_threads(lambda job: lacking(waveform_chunks(layout, *job)), among.waveforms)
    tails = in_threads(lambda job: lacking([chunk_of_tail(layout, job)]), among.tails)
    blocks = in_threads(rest_of, among.blocks) if "score" in begun else among.blocks
    return Missing(
        list(compress(among.waveforms, waveforms)),
        [job for job in blocks if job.detectors],
        list(compress(among.tails, tails)),
    )


def _at(layout: Layout, points: Index) -> dict[str, int]:
    return dict(zip((axis.name for axis in layout.scenario.axes), points, strict=True))
