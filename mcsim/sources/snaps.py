"""Snapping shrimp: the pulse, and trains of it."""

from typing import Literal

import numpy as np

from mcsim.arrays import Array
from mcsim.errors import InputError
from mcsim.kernels import kernel
from mcsim.ocean import UncertainNumber
from mcsim.parameters import Part, parameter
from mcsim.sources.base import Source

_RINGING = 32  # samples kept on each side for the band limit
_BIRTH_IMPULSE = 0.3  # of the collapse's


class SnapModel(Part):
    """Snaps at Poisson times with log-normal levels, each the life of one cavitation bubble.

    A small source radiates p ∝ d²V/dt². The bubble's birth gives a weak, slow pulse, its life a
    rarefaction, and its collapse a shock e^(-t/θ). The volume ends at rest, so ∫p dt = 0.
    """

    rate: float = parameter("Mean number of snaps", "1/s", 20.0, ge=0, le=100_000)
    level_spread: float = parameter("Standard deviation of their levels", "dB", 6.0, ge=0, le=20)
    bubble_life: float = parameter(
        "From the bubble's birth to its collapse", "s", 4e-4, ge=5e-5, le=2e-3
    )
    shock_decay: float = parameter("Time constant θ of the shock", "s", 8e-6, ge=1e-6, le=2e-4)

    def pulse(self, sample_rate: float, delay: float = 0.0) -> Array:
        """One snap, `delay` samples late. It is built as a spectrum, so nothing aliases."""
        life = self.bubble_life
        length = 2 * _RINGING + int(np.ceil((life + 10 * self.shock_decay) * sample_rate))
        f = np.fft.rfftfreq(length, 1 / sample_rate)
        s = 2j * np.pi * f
        birth = _BIRTH_IMPULSE / (1 + s * life / 10)
        half_sine = np.pi / 4 * (np.sinc(f * life - 0.5) + np.sinc(f * life + 0.5))
        rarefaction = -(1 + _BIRTH_IMPULSE) * half_sine * np.exp(-s * life / 2)
        collapse = np.exp(-s * life) / (1 + s * self.shock_decay)
        anti_alias = np.cos(np.pi / 2 * np.clip((2 * f / sample_rate - 0.8) / 0.2, 0, 1)) ** 2
        shift = np.exp(-s * (_RINGING + delay) / sample_rate)
        return np.fft.irfft((birth + rarefaction + collapse) * anti_alias * shift, length)

    def train(self, rng: np.random.Generator, seconds: float) -> tuple[Array, Array]:
        """Times, as fractions of `seconds`, and amplitudes relative to the median snap."""
        count = rng.poisson(self.rate * seconds)
        return rng.random(count), 10 ** (self.level_spread / 20 * rng.standard_normal(count))


class Snaps(SnapModel, Source):
    """A stream of snaps from one place in each ocean draw: the seabed, unless `depth` is given."""

    kind: Literal["snaps"] = "snaps"
    frame: float = parameter("A trial is one decision frame this long", "s", 0.01, ge=0.002, le=1)
    warm_up: float = parameter(
        "Audio that detectors hear before the first trial", "s", 2.0, ge=0, le=60
    )

    @property
    def position(self) -> UncertainNumber | Literal["seabed"]:
        return "seabed" if self.depth is None else self.depth

    def check(self, sample_rate: float) -> None:
        if not 0.01 <= self.rate * self.frame <= 3:
            raise InputError(
                f"source.rate = {self.rate:g}: must lie between {0.01 / self.frame:g} and "
                f"{3 / self.frame:g} a second, so that some frames hold a snap and some do not"
            )

    def waveform(self, sample_rate: float) -> Array:
        return self.pulse(sample_rate)

    def sounding_samples(self, sample_rate: float) -> float:
        return self.bubble_life * sample_rate


@kernel
def add_pulses(audio: Array, pulses: Array, positions: Array, amplitudes: Array) -> None:
    """Add pulses (fraction, sample) at fractional `positions` of audio (row, sample), flattened.

    A pulse that passes the end of its row continues at the row's start.
    """
    length, size = audio.shape[1], pulses.shape[1]
    for snap in range(len(positions)):
        whole = int(positions[snap])
        pulse = pulses[int((positions[snap] - whole) * len(pulses))]
        row, start, amplitude = audio[whole // length], whole % length, np.float32(amplitudes[snap])
        fits = min(size, length - start)
        ahead, rest = row[start:], pulse[fits:]
        for i in range(fits):
            ahead[i] += amplitude * pulse[i]
        for i in range(size - fits):
            row[i] += amplitude * rest[i]
