"""The noise tail beyond the stored trials, from independent runs or the closed form."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, ndtri

from mcsim.analysis.estimate import Estimate
from mcsim.arrays import Array


@dataclass(frozen=True)
class Tail:
    """Each run's thresholds (run, pfa). The pooled tail is the mean of their probabilities."""

    thresholds: Array
    pfa: Array
    floor: float
    """The lowest Pfa that may be asked."""
    runs: Array | None = None
    """Their places among the store's tail runs; None for the closed form, which has no error."""

    @classmethod
    def gaussian(cls, means: Array, deviations: Array, floor: float) -> "Tail":
        z = np.array([-4.0, 12.0])
        return cls(means[:, None] + deviations[:, None] * z, ndtr(-z), floor)

    def exceedance(self, thresholds: Array) -> Array:
        """(threshold, run). Interpolating the normal deviate is exact for a Gaussian score."""
        z = -ndtri(self.pfa)
        return ndtr(
            -np.array([np.interp(thresholds, own, z, right=np.inf) for own in self.thresholds]).T
        )

    def threshold(self, pfa: Array) -> Array:
        if self.runs is None and not np.ptp(self.thresholds, axis=0).any():
            return np.interp(-ndtri(pfa), -ndtri(self.pfa), self.thresholds[0])
        knots = np.linspace(self.thresholds.min(), self.thresholds.max(), 2048)
        pooled = np.maximum(self.exceedance(knots).mean(axis=1), 1e-300)
        return np.interp(-ndtri(pfa), -ndtri(pooled), knots)

    def relative_error(self, thresholds: Array, like: Estimate) -> Estimate:
        """Of the false-alarm probability at these thresholds."""
        terms = np.zeros((len(thresholds), like.tail.shape[1]))
        if self.runs is not None:
            each = self.exceedance(thresholds)
            mean = np.maximum(each.mean(axis=1, keepdims=True), 1e-300)
            terms[:, self.runs] = (each / mean - 1) / len(self.runs)
        exact = Estimate.unknown(len(thresholds), (1, 2), 0)
        return replace(exact, shares=np.full((1, 2), 0.5), tail=terms)
