"""Frames that cannot be judged: digital silence, and noise loud enough to clip.

Both end in sharp corners, which linear prediction takes for snaps. A snap that clips is still
judged, because the rest of its frame is far below the limit.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mcsim.arrays import Array
from mcsim.detectors.snaps.chain import Step
from mcsim.kernels import f32, i32, reduction

PARTS = 8  # of a frame
CREST = 5.0  # most parts of a frame of clipped noise have an rms within this factor of the limit
SHORTEST_SILENCE = 16  # samples


class Screened(NamedTuple):
    audio: Array
    usable: Array
    """For each frame."""


@dataclass(frozen=True)
class Screen:
    """Frames -> Screened. A frame clips if it reaches an extreme of the stream so far twice."""

    length: int
    history: int = 0

    def start(self) -> Step:
        limits = np.array([np.inf, -np.inf], f32)
        return lambda audio: Screened(audio, _usable(audio[self.history :], self.length, limits))


@reduction
def _usable(audio: Array, length: int, limits: Array) -> Array:
    usable = np.empty(len(audio) // length, np.bool_)
    low, high = limits[0], limits[1]
    parts = max(min(PARTS, length // SHORTEST_SILENCE), 1)
    for m in range(len(usable)):
        silent, at_low, at_high, loud = False, 0, 0, 0
        for part in range(parts):
            samples = audio[m * length + part * length // parts :][: length // parts]
            changes = extremes = i32(0)
            power, first = f32(0), samples[0]
            for n in range(len(samples)):
                changes = i32(changes + i32(samples[n] != first))
                extremes = i32(extremes + i32((samples[n] <= low) | (samples[n] >= high)))
                power += samples[n] * samples[n]
            if extremes:
                for sample in samples:
                    at_low = 1 if sample < low else at_low + (sample == low)
                    at_high = 1 if sample > high else at_high + (sample == high)
                    low, high = min(low, sample), max(high, sample)
            silent |= changes == 0
            loud += CREST**2 * power > len(samples) * max(low * low, high * high)
        usable[m] = not (silent or (max(at_low, at_high) > 1 and 2 * loud > parts))
    limits[0], limits[1] = low, high
    return usable
