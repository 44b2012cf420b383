"""What a detector scores: a tile of noise and the signals added to it."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from mcsim.arrays import Array
from mcsim.audio import Sound

T = TypeVar("T")


class Batch:
    """Rows of audio, noise + gain · signal, with the two parts kept apart for linear front ends.

    The signal has one row for all trials, or one for each.
    """

    def __init__(self, noise: Sound, signal: Sound | None = None, gain: float = 0.0) -> None:
        self._noise, self._signal, self._gain = noise, signal, gain
        self._shared: dict[Hashable, Any] = {}

    @cached_property
    def audio(self) -> Array:
        """The sums, float32 (trial, sample). Other detectors read the same array."""
        if self._signal is None or not self._gain:
            return self._noise.samples
        return self._noise.samples + (self._gain * self._signal.samples).astype(np.float32)

    @property
    def true_signal(self) -> Sound | None:
        """Each trial's call, present or not. Only the bound that knows everything may look."""
        return self._signal

    def linear(self, transform: Callable[[Sound], Array]) -> tuple[Array, Array | None]:
        """transform(audio) as two terms to add; the second may be None or have one row.

        Noise and signal are each transformed once, whatever the SNR and hypothesis.
        """
        noise = self._noise.through(transform)
        if self._signal is None or not self._gain:
            return noise, None
        return noise, self._gain * self._signal.through(transform)

    def filtered(self, linear_filter: Callable[[Sound], Sound]) -> "Batch":
        """The same trials after a linear filter."""

        noise = self._noise.through(linear_filter)
        if noise is self._noise:
            return self
        signal = self._signal and self._signal.through(linear_filter)
        return self.shared(linear_filter, lambda _: Batch(noise, signal, self._gain))

    def shared(self, key: Hashable, compute: Callable[["Batch"], T]) -> T:
        """compute(self), done once for all the detectors that ask with an equal key."""
        if key not in self._shared:
            self._shared[key] = compute(self)
        return self._shared[key]
