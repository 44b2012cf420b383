"""How a sweep is cut into blocks. It never depends on the number of workers."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcsim.scenario import Scenario
from mcsim.simulation.experiment import tile_size
from mcsim.simulation.workload import memory, seconds_per_trial

BLOCK_SECONDS = (0.4, 4.0)
"""Short blocks spread a small run over the cores; long ones spare a large run's scheduler."""

_BLOCKS_WANTED = 64
_BLOCK_BYTES = 2**26
_BANK_BYTES = 2**27
_POINTS_SHARING_NOISE = 16
_SMALL_CHUNK_VALUES = 2**16


class Blocking(NamedTuple):
    """The size of a block, and of the chunks that it writes."""

    levels: int
    """SNRs in a chunk. A block computes all of them."""
    points: Sequence[int]
    draws: int
    trials: int


def choose_blocking(scenario: Scenario, lengths: Sequence[int]) -> Blocking:
    first, pairs = scenario.first, list(zip(scenario.points, lengths, strict=True))
    levels, draws = len(first.amplitudes), first.ocean.draws
    tile = max(tile_size(setting.source, length) for setting, length in pairs)
    tiles = math.ceil(first.trials / tile)
    noise, rest = tile * np.mean([seconds_per_trial(*pair) for pair in pairs], axis=0)
    whole_run = (noise + rest) * tiles * draws * len(pairs)
    target = np.clip(whole_run / _BLOCKS_WANTED, *BLOCK_SECONDS)
    most_tiles = _BLOCK_BYTES / (8 * tile * levels * len(first.detectors))

    # Points first, since those with the same noise generate it once.
    bank_bytes = max(memory(*pair)[0] for pair in pairs) + 4 * max(lengths)
    points, sharing = [1] * len(scenario.shape), 1.0
    for variety, axis in _noise_variety(scenario, lengths):
        room = target / ((noise / sharing + rest) * tiles)
        if variety < 1:
            room = max(room, min(_POINTS_SHARING_NOISE, target / rest))
        room = min(room, most_tiles, _BANK_BYTES / bank_bytes) / math.prod(points)
        points[axis] = _even_share(scenario.shape[axis], room)
        sharing *= min(points[axis], 1 / variety)

    room = min(target / (noise / sharing + rest), most_tiles) / math.prod(points)
    block_tiles = _even_share(tiles, room)
    heard_bytes = 8 * math.prod(points) * max(lengths)
    block_draws = _even_share(draws, min(room / block_tiles, _BLOCK_BYTES / heard_bytes))
    per_level = 2 * math.prod(points) * block_draws * block_tiles * tile
    chunk_levels = _even_share(levels, 2 * _SMALL_CHUNK_VALUES / per_level)
    return Blocking(chunk_levels, points, block_draws, block_tiles * tile)


def _even_share(total: int, most: float) -> int:
    """The size of the fewest near-equal parts that are at most `most`, or 1."""
    return math.ceil(total / math.ceil(total / max(1, int(most))))


def _noise_variety(scenario: Scenario, lengths: Sequence[int]) -> list[tuple[float, int]]:
    """For each axis, the fraction of its points that need noise of their own; least first."""
    noises = {noise: number for number, noise in enumerate({p.noise: 0 for p in scenario.points})}
    keys = np.array([noises[point.noise] for point in scenario.points]) * (max(lengths) + 1)
    keys = (keys + lengths).reshape(scenario.shape)
    return sorted(
        (
            float(1 + np.count_nonzero(np.diff(np.sort(keys, axis), axis=axis), axis).mean())
            / size,
            axis,
        )
        for axis, size in enumerate(scenario.shape)
    )
