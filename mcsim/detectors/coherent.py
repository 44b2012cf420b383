"""Detectors that use the call's phase. Equation numbers are those of Xian et al."""

from typing import ClassVar, Literal

import numpy as np

from mcsim.arrays import Array
from mcsim.audio import Sound
from mcsim.detectors.base import Briefing, Detector, Informed, Knowledge, Scorer, Workload
from mcsim.detectors.batch import Batch
from mcsim.detectors.correlator import Correlator
from mcsim.detectors.frames import FramedDetector


class MatchedFilter(Detector):
    """The bound that knows everything, each trial's call included: ln λ = x·y - y·y/2."""

    kind: Literal["matched_filter"] = "matched_filter"

    needs_call: ClassVar[bool] = True
    knows_call: ClassVar[bool] = True
    coherent: ClassVar[bool] = True

    @property
    def told(self) -> Knowledge:
        return "matched"

    def cost(self, workload: Workload) -> float:
        return 0.08

    def linear_energy(self, briefing: Briefing) -> float:
        return float(briefing.templates[0] @ briefing.templates[0])

    def prepare(self, briefing: Briefing) -> Scorer:
        if not briefing.calls_differ:
            correlator = Correlator(briefing)
            return lambda batch, amplitude: correlator.log_ratio(
                batch.filtered(briefing.whiten), amplitude
            )

        def score(batch: Batch, amplitude: float) -> Array:
            white = batch.filtered(briefing.whiten)
            assert white.true_signal is not None
            calls = white.true_signal.samples
            energies = np.vecdot(calls, calls)
            return amplitude * np.vecdot(white.audio, calls) - amplitude**2 / 2 * energies

        return score


class StftRatio(Informed, FramedDetector):
    """The likelihood ratio of the complex STFT, eqs. 23, 25 and 26.

    ln λ = XᵀC⁺μ - μᵀC⁺μ/2, where C is the STFT's covariance. The STFT is a linear map of white
    noise, so this is exactly the matched filter on the samples that the frames cover.
    """

    kind: Literal["stft"] = "stft"

    coherent: ClassVar[bool] = True

    def cost(self, workload: Workload) -> float:
        return _correlation_cost(workload)

    def linear_energy(self, briefing: Briefing) -> float:
        covered = briefing.templates[0, self.stft.covered(briefing.length)]
        return float(covered @ covered)

    def prepare(self, briefing: Briefing) -> Scorer:
        correlator = Correlator(briefing, self.stft.covered(briefing.length))
        return lambda batch, amplitude: correlator.log_ratio(
            batch.filtered(briefing.whiten), amplitude
        )


class ClippingCorrelator(Informed):
    """Σ sign(x)·y / √(y·y) after whitening, the usual baseline in impulsive noise.

    Where the ocean, time or phase is unknown it takes the best candidate.
    """

    kind: Literal["clipping_correlator"] = "clipping_correlator"

    needs_call: ClassVar[bool] = True

    def cost(self, workload: Workload) -> float:
        return 0.5 + 2 * _correlation_cost(workload)

    def prepare(self, briefing: Briefing) -> Scorer:
        correlator = Correlator(briefing)
        return lambda batch, _: correlator.peak(
            batch.filtered(briefing.whiten).shared(_clipped, _clipped)
        )


def _clipped(batch: Batch) -> Batch:
    return Batch(Sound(np.copysign(np.float32(1), batch.audio)))


def _correlation_cost(workload: Workload) -> float:
    return 0.08 + workload.templates * (1.5 if workload.delays > 1 else 0.008)
