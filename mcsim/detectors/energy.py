"""The baseline that knows nothing."""

from typing import Literal

import numpy as np

from mcsim.detectors.base import Briefing, Detector, Scorer, Workload


class Energy(Detector):
    """The window's sum of squares. In white noise it is χ² with a degree of freedom per sample."""

    kind: Literal["energy"] = "energy"

    def cost(self, workload: Workload) -> float:
        return 0.2

    def prepare(self, briefing: Briefing) -> Scorer:
        return lambda batch, _: np.vecdot(batch.audio, batch.audio)
