"""The two detectors that the paper compares its ratios with."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from mcsim.arrays import Array
from mcsim.detectors.base import Workload
from mcsim.detectors.snaps.chain import Frames, SnapDetector, Stage, Step
from mcsim.detectors.snaps.mcra import DROPOUT, SETTLING
from mcsim.detectors.snaps.prediction import LpDetector, Residual
from mcsim.kernels import kernel
from mcsim.parameters import parameter

SILENCE_DB = -300.0


class Power(SnapDetector):
    """The frame's mean square, in dB. The one snap detector that depends on gain."""

    kind: Literal["power"] = "power"
    threshold: ClassVar[float] = 6.0  # over the recording's median
    unit: ClassVar[str] = "dB re full scale"

    def cost(self, workload: Workload) -> float:
        return 0.4

    def stages(self, sample_rate: float) -> tuple[Stage, ...]:
        length = self.frame_length(sample_rate)
        return Frames(length), Level(length)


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
        return lambda audio: _decibels(_mean_square(audio.reshape(-1, self.length)))


@dataclass(frozen=True)
class Cfar:
    """For `settling` frames after the start or a gap, the noise is at least the frame's floor."""

    cells: int
    guard: int
    settling: int

    def start(self) -> Step:
        ring, age = np.zeros(self.cells + self.guard), np.zeros(1, np.int64)

        def step(residual: Residual) -> Array:
            power = _mean_square(residual.samples)
            return _decibels(_cfar(power, residual.floor, ring, age, self.guard, self.settling))

        return step


def _mean_square(frames: Array) -> Array:
    return np.vecdot(frames, frames).astype(float) / frames.shape[1]


def _decibels(power: Array) -> Array:
    return (10 * np.log10(np.clip(power, 10 ** (SILENCE_DB / 10), 1e38))).astype(np.float32)


@kernel
def _cfar(power: Array, floor: Array, ring: Array, age: Array, guard: int, settling: int) -> Array:
    ratios = np.ones(len(power))
    for m in range(len(power)):
        first, last = max(age[0] - len(ring), 0), age[0] - guard
        noise = 0.0
        for cell in range(first, last):
            noise += ring[cell % len(ring)] / (last - first)
        if floor[m] == 0 or (age[0] and power[m] < DROPOUT * ring.min()):
            age[0] = 0
            ring[:] = 0
            continue
        ratios[m] = power[m] / (max(noise, floor[m]) if age[0] < settling or not noise else noise)
        ring[age[0] % len(ring)] = power[m]
        age[0] += 1
    return ratios
