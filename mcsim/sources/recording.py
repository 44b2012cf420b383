"""A call cut from the user's own audio."""

from functools import lru_cache
from typing import Literal

import numpy as np

from mcsim.arrays import Array
from mcsim.audio.clip import Clip
from mcsim.errors import InputError
from mcsim.parameters import parameter
from mcsim.sources.base import MAX_CALL_SAMPLES, Call

_MOST_LOST_TO_RESAMPLING = 0.5


class RecordedCall(Clip, Call):
    """A clip, taken as the sound at 1 m. Its own noise counts as call: keep it out with `band`."""

    kind: Literal["recording"] = "recording"
    band: tuple[float, float] | None = parameter("Keep only [lowest, highest]", "Hz", None)

    def check(self, sample_rate: float) -> None:
        if self.band and not 0 <= self.band[0] < self.band[1] <= sample_rate / 2:
            raise InputError(
                f"source.band = {list(self.band)}: must rise, and lie between 0 and half the "
                f"sample rate, {sample_rate / 2:g} Hz"
            )
        call = self.waveform(sample_rate)
        if not call.any():
            raise InputError(f"source.file = {self.file.name!r}: the clip is silent")
        if not self.band and self.power_kept(sample_rate) < 1 - _MOST_LOST_TO_RESAMPLING:
            raise InputError(
                f"source.file = {self.file.name!r}: most of the clip's energy lies above half the "
                f"sample rate, {sample_rate / 2:g} Hz. Raise sample_rate, or say with source.band "
                "which part is the call."
            )

    def waveform(self, sample_rate: float) -> Array:
        return _call(
            Clip(**{key: getattr(self, key) for key in Clip.model_fields}), self.band, sample_rate
        )


@lru_cache(maxsize=8)
def _call(clip: Clip, band: tuple[float, float] | None, sample_rate: float) -> Array:
    samples = clip.samples(sample_rate)
    if len(samples) > MAX_CALL_SAMPLES:
        raise InputError(
            f"source.file = {clip.file.name!r}: {len(samples):,} samples is more than a call may "
            f"have ({MAX_CALL_SAMPLES:,}). Cut the call out with source.start and source.end."
        )
    call = samples - samples.mean(dtype=float)
    if band is None:
        return call
    frequency = np.fft.rfftfreq(2 * len(call), 1 / sample_rate)
    kept = (frequency >= band[0]) & (frequency <= band[1])
    return np.fft.irfft(np.fft.rfft(call, 2 * len(call)) * kept)[: len(call)]
