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
        state = np.array([np.inf, -np.inf, 0, 0])
        return lambda audio: Screened(audio, _usable(audio[self.history :], self.length, state))


@reduction
def _usable(audio: Array, length: int, state: Array) -> Array:
    """`offset` is the stream's mean so far: some recorders rest at a fifth of full scale."""
    usable = np.empty(len(audio) // length, np.bool_)
    low, high, offset, seen = f32(state[0]), f32(state[1]), state[2], state[3]
    parts = max(min(PARTS, length // SHORTEST_SILENCE), 1)
    powers = np.empty(parts)
    for m in range(len(usable)):
        silent, at_low, at_high = False, 0, 0
        for part in range(parts):
            samples = audio[m * length + part * length // parts :][: length // parts]
            changes = extremes = i32(0)
            total, power, first, rest = f32(0), f32(0), samples[0], f32(offset)
            for n in range(len(samples)):
                changes = i32(changes + i32(samples[n] != first))
                extremes = i32(extremes + i32((samples[n] <= low) | (samples[n] >= high)))
                total += samples[n] - rest
                power += (samples[n] - rest) * (samples[n] - rest)
            if extremes:
                for sample in samples:
                    at_low = 1 if sample < low else at_low + (sample == low)
                    at_high = 1 if sample > high else at_high + (sample == high)
                    low, high = min(low, sample), max(high, sample)
            silent |= changes == 0
            powers[part], seen = power / len(samples), seen + 1
            offset += total / len(samples) / seen
        room = min(offset - low if at_low > 1 else np.inf, high - offset if at_high > 1 else np.inf)
        loud = 0
        for mean_square in powers:
            loud += 1 if CREST**2 * mean_square > room * room else 0
        usable[m] = not silent and 2 * loud <= parts
    state[0], state[1], state[2], state[3] = low, high, offset, seen
    return usable
