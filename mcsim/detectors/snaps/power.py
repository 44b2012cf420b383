"""The two detectors that the paper compares its ratios with."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from mcsim.arrays import Array
from mcsim.detectors.base import Workload
from mcsim.detectors.snaps.chain import Frames, SnapDetector, Stage, Step
from mcsim.detectors.snaps.prediction import SETTLING, LpDetector, Residual
from mcsim.detectors.snaps.screen import Screen
from mcsim.kernels import kernel
from mcsim.parameters import parameter

SILENCE_DB = -300.0


class Power(SnapDetector):
    """The frame's mean square, in dB. The one snap detector that depends on gain."""

    kind: Literal["power"] = "power"
    threshold: ClassVar[float] = 6.0  # over the recording's median
    unit: ClassVar[str] = "dB re full scale"

    def cost(self, workload: Workload) -> float:
        return 0.7

    def stages(self, sample_rate: float) -> tuple[Stage, ...]:
        length = self.frame_length(sample_rate)
        return Frames(length), Screen(length), Level(length)


class LpCfar(LpDetector):
    """The LP residual's power over its mean in earlier frames (cell-averaging CFAR), in dB."""

    kind: Literal["lp_cfar"] = "lp_cfar"
    cells: int = parameter("Frames averaged for the noise power", default=20, ge=1, le=10_000)
    guard: int = parameter("Frames left out before the one under test", default=2, ge=0, le=1000)
    threshold: ClassVar[float] = 3.0
    unit: ClassVar[str] = "dB"

    def cost(self, workload: Workload) -> float:
        return 1 + self.order / 12

    def stages(self, sample_rate: float) -> tuple[Stage, ...]:
        cfar = Cfar(self.cells, self.guard, round(SETTLING / self.frame))
        return *self.residual_stages(sample_rate), cfar


@dataclass(frozen=True)
class Level:
    length: int

    def start(self) -> Step:
        return lambda frames: _decibels(_mean_square(frames.audio.reshape(-1, self.length)))


@dataclass(frozen=True)
class Cfar:
    """For `settling` frames after the start or a gap, the noise is at least the frame's floor."""

    cells: int
    guard: int
    settling: int

    def start(self) -> Step:
        ring = np.zeros(self.cells + self.guard)

        def step(residual: Residual) -> Array:
            power = _mean_square(residual.samples)
            return _decibels(_cfar(power, *residual[1:], ring, self.guard, self.settling))

        return step


def _mean_square(frames: Array) -> Array:
    return np.vecdot(frames, frames).astype(float) / frames.shape[1]


def _decibels(power: Array) -> Array:
    return (10 * np.log10(np.clip(power, 10 ** (SILENCE_DB / 10), 1e38))).astype(np.float32)


@kernel
def _cfar(power: Array, floor: Array, age: Array, ring: Array, guard: int, settling: int) -> Array:
    ratios = np.ones(len(power))
    for m in range(len(power)):
        if not floor[m]:
            continue
        first, last, noise = max(age[m] - len(ring), 0), age[m] - guard, 0.0
        for cell in range(first, last):
            noise += ring[cell % len(ring)] / (last - first)
        ratios[m] = power[m] / (max(noise, floor[m]) if age[m] < settling or not noise else noise)
        ring[age[m] % len(ring)] = power[m]
    return ratios
