"""Channels that are known by samples, in time or in frequency."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from mcsim.arrays import Array
from mcsim.propagation.arrivals import Arrivals
from mcsim.propagation.channel import Channel


@dataclass(frozen=True, eq=False)
class Impulse(Channel):
    """An impulse response, whose first sample is at index `start` of absolute time."""

    start: int
    samples: Array
    sample_rate: float

    @property
    def silent(self) -> bool:
        return not self.samples.any()

    def response(self, frequency: Array) -> Array:
        delay = (self.start + np.arange(len(self.samples))) / self.sample_rate
        return Arrivals(self.samples, delay, np.zeros(len(delay))).response(frequency)

    def convolve(self, waveform: Array, sample_rate: float) -> tuple[int, Array]:
        length = len(self.samples) + len(waveform) - 1
        size = fft.next_fast_len(length, real=True)
        spectrum = fft.rfft(self.samples, size) * fft.rfft(waveform, size)
        return self.start, fft.irfft(spectrum, size)[:length]


@dataclass(frozen=True, eq=False)
class Spectrum(Channel):
    """H at the bins of a transform of `period` samples, within which the channel rings out.

    It is zero outside its bins. Between them it is interpolated exactly.
    """

    start: int
    period: int
    sample_rate: float
    bins: Array
    values: Array

    def response(self, frequency: Array) -> Array:
        return self._impulse().response(frequency)

    def convolve(self, waveform: Array, sample_rate: float) -> tuple[int, Array]:
        return self._impulse().convolve(waveform, sample_rate)

    def _impulse(self) -> Impulse:
        spectrum = np.zeros(self.period // 2 + 1, complex)
        spectrum[self.bins] = self.values
        samples = np.roll(fft.irfft(spectrum, self.period), -self.start)
        return Impulse(self.start, samples, self.sample_rate)


@dataclass(frozen=True, eq=False)
class Table(Channel):
    """H at a few increasing frequencies, for callers who ask for no others."""

    frequency: Array
    values: Array

    def response(self, frequency: Array) -> Array:
        return self.values[np.searchsorted(self.frequency, frequency)]

    def convolve(self, waveform: Array, sample_rate: float) -> tuple[int, Array]:
        raise TypeError("a table of responses has no time axis")
