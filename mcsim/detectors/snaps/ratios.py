"""The paper's likelihood ratios, eqs. 16-21, on the spectrum E of the LP residual.

With γ = |E|²/λ_v, ξ = max(γ - 1, floor) by spectral subtraction, and a = (|Re E| + |Im E|)/√λ_v,
the score is the mean over bins of ln Λ.
"""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from mcsim.arrays import Array
from mcsim.detectors.base import Workload
from mcsim.detectors.snaps.chain import Stage, Step
from mcsim.detectors.snaps.mcra import Mcra
from mcsim.detectors.snaps.prediction import LpDetector
from mcsim.kernels import f32, log, reduction
from mcsim.parameters import parameter


class LpRatio(LpDetector):
    alpha_s: float = parameter("MCRA: smoothing of the spectrum, per frame", "", 0.8, ge=0, lt=1)
    alpha_d: float = parameter("MCRA: smoothing of the noise, per frame", "", 0.95, ge=0, lt=1)
    alpha_p: float = parameter("MCRA: smoothing of the presence, per frame", "", 0.2, ge=0, lt=1)
    delta: float = parameter("MCRA: ratio to the minimum that means a signal", "", 5.0, gt=1)
    minimum_window: float = parameter("MCRA: search for the minimum", "s", 1.0, gt=0, le=3600)
    xi_floor: float = parameter("Least a priori SNR ξ", "dB", -25.0, ge=-100, le=30)

    unit: ClassVar[str] = "mean log likelihood ratio"
    weights: ClassVar[tuple[float, float, float]]
    """Of γξ/(1 + ξ), of a (1 - 1/√(1 + ξ)) and of -ln(1 + ξ) in ln Λ."""

    def cost(self, workload: Workload) -> float:
        return 3 + self.order / 12

    def noise_stage(self, sample_rate: float) -> Mcra:
        constants = self.alpha_s, self.alpha_d, self.alpha_p, self.delta, self.minimum_window
        return Mcra(self.frame_length(sample_rate), self.frame, *constants)

    def stages(self, sample_rate: float) -> tuple[Stage, ...]:
        ratio = MeanLogRatio(self.weights, 10 ** (self.xi_floor / 10))
        return *self.residual_stages(sample_rate), self.noise_stage(sample_rate), ratio


class LpGaussian(LpRatio):
    """Eq. 16: ln Λ = γξ/(1 + ξ) - ln(1 + ξ)."""

    kind: Literal["lp_gaussian"] = "lp_gaussian"
    weights = (1.0, 0.0, 1.0)
    threshold = 0.8


class LpLaplace(LpRatio):
    """Eq. 17: ln Λ = 2a (1 - 1/√(1 + ξ)) - ln(1 + ξ)."""

    kind: Literal["lp_laplace"] = "lp_laplace"
    weights = (0.0, 2.0, 1.0)
    threshold = 0.52


class LpGamma(LpRatio):
    """Eq. 18: ln Λ = √(3/2) a (1 - 1/√(1 + ξ)) - ½ ln(1 + ξ).

    The paper prints √2/√3; its densities, eqs. 13-14, give √3/√2.
    """

    kind: Literal["lp_gamma"] = "lp_gamma"
    weights = (0.0, 1.5**0.5, 0.5)
    threshold = 0.39


@dataclass(frozen=True)
class MeanLogRatio:
    weights: tuple[float, float, float]
    least_xi: float

    def start(self) -> Step:
        constants = tuple(map(f32, (*self.weights, self.least_xi)))
        return lambda spectra: _mean_log_ratio(spectra.view(f32), *constants)


@reduction
def _mean_log_ratio(
    spectra: Array, square: f32, absolute: f32, logarithm: f32, least_xi: f32
) -> Array:
    scores, bins, one = np.empty(len(spectra), f32), spectra.shape[1] // 2, f32(1)
    for m in range(len(spectra)):
        pairs, total = spectra[m], f32(0)
        for k in range(bins):
            real, imaginary = abs(pairs[2 * k]), abs(pairs[2 * k + 1])
            gamma = min(real * real + imaginary * imaginary, f32(1e30))
            rise = max(gamma, one + least_xi)  # 1 + ξ
            shrink = one / np.sqrt(rise)
            total += square * gamma * (one - shrink * shrink) - logarithm * log(rise)
            total += absolute * (real + imaginary) * (one - shrink)
        scores[m] = total / f32(bins)
    return scores
