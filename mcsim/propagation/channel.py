"""What the ocean does to a sound between the source and one receiver."""

from abc import ABC, abstractmethod

import numpy as np

from mcsim.arrays import Array


class Channel(ABC):
    """Y(f) = H(f)·S(f) with NumPy's FFT sign, in absolute time. Free field: H = e^(−j2πfR/c)/R."""

    @property
    def silent(self) -> bool:
        return False

    @abstractmethod
    def response(self, frequency: Array) -> Array:
        """H at each frequency."""

    @abstractmethod
    def convolve(self, waveform: Array, sample_rate: float) -> tuple[int, Array]:
        """As `receive`, for a channel that is not silent."""


def receive(channel: Channel, waveform: Array, sample_rate: float) -> tuple[int, Array]:
    """The received waveform: the index of its first sample in absolute time, and its samples."""
    if channel.silent:
        return 0, np.empty(0)
    return channel.convolve(np.asarray(waveform, float), sample_rate)
