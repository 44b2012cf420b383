"""Correlation with templates, over whatever is unknown of the call's time and phase."""

from collections.abc import Iterator

import numpy as np
from scipy import fft

from mcsim.arrays import Array
from mcsim.audio import Sound
from mcsim.detectors.base import Briefing
from mcsim.detectors.batch import Batch
from mcsim.detectors.mixture import log_sum
from mcsim.kernels import f32, kernel, log_i0


class Correlator:
    """Correlates whitened audio x with each candidate y: a template at one of its delays.

    Only the `covered` samples count. With unknown phase, y is the analytic signal.
    """

    def __init__(self, briefing: Briefing, covered: Array | None = None) -> None:
        templates, length = briefing.templates, briefing.length
        self._length, self._delays = length, briefing.delays
        self._envelope = briefing.unknown_phase
        self._covered = None if covered is None or covered.all() else covered.astype(f32)
        mask = np.ones(length) if covered is None else covered.astype(float)
        power = templates**2
        if self._envelope or self._delays > 1:
            spectra = fft.rfft(templates)
        if self._envelope:
            spectra[:, 1 : (length + 1) // 2] *= 2
            templates = fft.ifft(spectra, length)
            power = np.abs(templates) ** 2 / 2
        if self._delays > 1:
            self._conjugates = spectra.conj().astype(np.complex64)
            energies = fft.irfft(fft.rfft(mask) * fft.rfft(power).conj(), length)
            self.energies = np.maximum(energies[:, : self._delays], 0)
        else:
            self._columns = np.ascontiguousarray((templates * mask).T).view(float)
            self._columns32 = self._columns.astype(f32)
            self.energies = (power @ mask)[None]

    def log_ratio(self, batch: Batch, amplitude: float) -> Array:
        """ln mean exp(A x·y - A² y·y / 2); with unknown phase, I₀(A|x·y|) replaces exp(A x·y)."""
        sums = []
        for (noise, signal), energies in zip(self._correlations(batch), self.energies, strict=True):
            offset = -0.5 * amplitude**2 * energies
            if self._envelope:
                total = noise if signal is None else noise + signal.astype(np.complex64)
                ratios = _envelope_ratios(total, offset.astype(f32), f32(amplitude**2 / 4))
            else:  # at high SNR the two signal terms nearly cancel, so they meet in float64
                offset = offset if signal is None else offset + amplitude * signal
                ratios = f32(amplitude) * noise + offset.astype(f32)
            sums.append(log_sum(ratios))
        total = sums[0] if len(sums) == 1 else log_sum(np.transpose(sums))
        return total - f32(np.log(self.energies.size))

    def peak(self, batch: Batch) -> Array:
        """The largest x·y / √(y·y)."""
        peaks = []
        for (noise, signal), energies in zip(self._correlations(batch), self.energies, strict=True):
            total = noise if signal is None else noise + signal
            scale = np.where(energies > 0, energies, np.inf) ** -0.5
            peaks.append(((np.abs(total) if self._envelope else total) * scale.astype(f32)).max(1))
        return np.max(peaks, axis=0)

    def _correlations(self, batch: Batch) -> Iterator[tuple[Array, Array | None]]:
        """x·y (trial, candidate) as two terms to add, for each row of `energies`."""
        if self._delays == 1:
            yield batch.linear(self._project)
            return
        noise, signal = batch.linear(_spectrum if self._covered is None else self._covered_spectrum)
        spectrum = noise if signal is None else noise + signal.astype(np.complex64)
        inverse = fft.ifft if self._envelope else fft.irfft
        for conjugate in self._conjugates:
            yield inverse(spectrum * conjugate, self._length)[:, : self._delays], None

    def _project(self, sound: Sound) -> Array:
        samples = sound.samples
        products = samples @ (self._columns32 if samples.dtype == f32 else self._columns)
        return products.view(np.result_type(products, 1j)) if self._envelope else products

    def _covered_spectrum(self, sound: Sound) -> Array:
        return fft.rfft(sound.samples * self._covered)


def _spectrum(sound: Sound) -> Array:
    return fft.rfft(sound.samples)


def _envelope_ratios(correlations: Array, offset: Array, scale: np.float32) -> Array:
    return _log_i0_plus(np.ascontiguousarray(correlations).view(f32), offset, scale)


@kernel
def _log_i0_plus(pairs: Array, offset: Array, scale: np.float32) -> Array:
    """ln I₀(2√(scale·|c|²)) + offset, for complex c stored as pairs."""
    ratios = np.empty((len(pairs), len(offset)), f32)
    for trial in range(len(pairs)):
        row = pairs[trial]
        for k in range(len(offset)):
            real, imaginary = row[2 * k], row[2 * k + 1]
            ratios[trial, k] = log_i0(scale * (real * real + imaginary * imaginary)) + offset[k]
    return ratios
