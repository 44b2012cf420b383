"""A stretch of a sound file, as a scenario names it."""

from functools import lru_cache

import numpy as np

from mcsim.arrays import Array
from mcsim.audio import native_rate, read_mono
from mcsim.errors import InputError
from mcsim.parameters import InputFile, Part, parameter


class Clip(Part):
    """The parameters that recorded calls and recorded noise share."""

    file: InputFile = parameter("A WAV, FLAC or AIFF file")
    channel: int = parameter("Which channel, counting from 1", default=1, ge=1)
    start: float = parameter("Use the audio from here", "s", 0.0, ge=0)
    end: float | None = parameter("Use the audio up to here; by default all", "s", None, gt=0)

    def samples(self, sample_rate: float) -> Array:
        whole = read_mono(self.file, sample_rate, self.channel)
        first = round(self.start * sample_rate)
        last = len(whole) if self.end is None else round(self.end * sample_rate)
        if not first + 2 <= last <= len(whole) + 1:
            raise InputError(
                f"{self.file.name} lasts {len(whole) / sample_rate:g} s, so it has no stretch from "
                f"start = {self.start:g} to end = {last / sample_rate:g} s"
            )
        return whole[first:last]

    def power_kept(self, sample_rate: float) -> float:
        """The fraction of the clip's power that survives resampling."""
        return _power(self, sample_rate) / _power(self, native_rate(self.file))


@lru_cache(maxsize=8)
def _power(clip: Clip, sample_rate: float) -> float:
    return float(np.var(clip.samples(sample_rate)))
