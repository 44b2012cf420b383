"""What is sent through the channels, and so where they must be right."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft

from mcsim.arrays import Array

PROBES = 192


@dataclass(frozen=True, eq=False)
class Emission:
    """Every source waveform of a study, and any further frequencies at which H is wanted."""

    sample_rate: float
    waveforms: tuple[Array, ...]
    frequencies: tuple[float, ...] = ()

    @cached_property
    def _cumulative(self) -> list[tuple[Array, Array]]:
        """For each waveform, the share of its energy below each frequency."""
        shares = []
        for waveform in self.waveforms:
            size = fft.next_fast_len(max(2 * len(waveform), 2048), real=True)
            energy = np.cumsum(np.abs(fft.rfft(waveform, size)) ** 2)
            if energy[-1] > 0:
                shares.append((fft.rfftfreq(size, 1 / self.sample_rate), energy / energy[-1]))
        return shares

    def band(self, outside: float) -> tuple[float, float]:
        """The band that leaves out at most this share of any waveform's energy on each side."""
        edges = list(self.frequencies)
        for frequency, share in self._cumulative:
            edges.extend(np.interp([outside, 1 - outside], share, frequency))
        return float(min(edges)), float(max(edges))

    @cached_property
    def probes(self) -> list[Array]:
        """Sets of frequencies, each standing for an equal share of a waveform's energy.

        A plain sum over a set estimates an integral weighted by the waveform's spectrum. The
        shares are jittered, or the frequencies could fall in step with a solver's own.
        """
        cells = np.arange(PROBES)
        shares = (cells + (0.5 + cells * 0.618034) % 1) / PROBES
        some = self._cumulative[:: 1 + len(self._cumulative) // 8]
        sets = [np.interp(shares, share, frequency) for frequency, share in some]
        if self.frequencies:
            sets.append(np.sort(self.frequencies)[:: 1 + len(self.frequencies) // PROBES])
        return sets
