"""A detector that uses the shortness of a snap."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from mcsim.arrays import Array
from mcsim.detectors.base import Workload
from mcsim.detectors.snaps.chain import Stage, Step
from mcsim.detectors.snaps.prediction import LpDetector, Residual


class Transient(LpDetector):
    """The peak short-time energy of the LP residual over the frame's floor."""

    kind: Literal["transient"] = "transient"
    threshold: ClassVar[float] = 10.0
    unit: ClassVar[str] = "dB"

    def cost(self, workload: Workload) -> float:
        return 6.0

    def stages(self, sample_rate: float) -> tuple[Stage, ...]:
        return *self.residual_stages(sample_rate), Peak(round(2e-4 * sample_rate))


@dataclass(frozen=True)
class Peak:
    width: int

    def start(self) -> Step:
        def step(residual: Residual) -> Array:
            total = np.cumsum(residual.samples**2, axis=1)
            peak = (total[:, self.width :] - total[:, : -self.width]).max(1) / self.width
            ratio = peak / np.where(residual.floor > 0, residual.floor, np.inf)
            return (10 * np.log10(np.maximum(ratio, 1))).astype(np.float32)

        return step
