"""What the ocean does to a sound between the source and one receiver."""

import math
from abc import ABC, abstractmethod

import numpy as np
from scipy import fft

from mcsim.arrays import Array

# Room on either side for the tails of fractional delays and phase shifts, in samples.
MARGIN = 128


class Channel(ABC):
    """Y(f) = H(f)·S(f) with NumPy's FFT sign, in absolute time. Free field: H = e^(−j2πfR/c)/R."""

    @property
    @abstractmethod
    def span(self) -> tuple[float, float]:
        """The first and last delay, in seconds."""

    @property
    def silent(self) -> bool:
        return False

    @abstractmethod
    def response(self, frequency: Array, origin: float = 0.0) -> Array:
        """H at each frequency, with time counted from `origin` seconds."""

    def convolve(self, waveform: Array, sample_rate: float) -> tuple[int, Array]:
        """The index of the first received sample, and the samples."""
        first, last = self.span
        margin = margin_for(waveform)
        start = math.floor(first * sample_rate) - margin
        length = math.ceil(last * sample_rate) - start + len(waveform) + margin
        size = fft.next_fast_len(length, real=True)
        response = self.response(fft.rfftfreq(size, 1 / sample_rate), start / sample_rate)
        return start, fft.irfft(response * fft.rfft(waveform, size), size)[:length]


def margin_for(waveform: Array) -> int:
    """A longer waveform can hold lower frequencies, whose Hilbert transform reaches farther."""
    return MARGIN + len(waveform) // 16


def receive(channel: Channel, waveform: Array, sample_rate: float) -> tuple[int, Array]:
    """The received waveform: the index of its first sample in absolute time, and its samples."""
    if channel.silent:
        return 0, np.empty(0)
    return channel.convolve(np.asarray(waveform, float), sample_rate)
