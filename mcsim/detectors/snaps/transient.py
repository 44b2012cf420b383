"""A likelihood ratio for a snap that fills a small part of its frame.

The noise is whitened by linear prediction fitted to the last 0.3 s. A snap that starts at t₀ is
taken to raise the variance of the whitened samples z by 1/(1 - h), with h = c e^(-|t - t₀|/τ):

    ln Λ = ½ Σ [h z² + ln(1 - h)]

The score is the log of the mean of Λ over t₀, over the decay times τ, and over three views of z:
as it is; whitened twice, which suits a flat snap in noise that has a quiet band; and its lowest
band, for sample rates that reach far above the snap.
"""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from mcsim.arrays import Array
from mcsim.detectors.base import Workload
from mcsim.detectors.snaps.chain import Frames, SnapDetector, Stage, Step
from mcsim.detectors.snaps.prediction import autocorrelate, convolve, dot, levinson
from mcsim.detectors.snaps.screen import PARTS, Screen, Screened
from mcsim.kernels import exp, f32, log, reduction

TAPS = 32
CELL_RATE = 40_000  # Hz at most; z² is summed in cells, and t₀ moves by one
DECAYS = (7e-5, 4e-4, 1.6e-3)  # s
VIEW_ODDS, DECAY_ODDS = (0.65, 0.25, 0.1), (0.45, 0.45, 0.1)
SPECTRUM_MEMORY, LEVEL_MEMORY = 0.3, 0.06  # s
LEEWAY = 4.0  # standard errors by which the remembered level may differ from the frame's own
ONSET = 3  # frames after a silence, in which a fade-in may be steep


class Transient(SnapDetector):
    """The likelihood ratio of a sub-millisecond burst anywhere in the frame, after whitening."""

    kind: Literal["transient"] = "transient"
    threshold: ClassVar[float] = 35.0
    unit: ClassVar[str] = "log likelihood ratio"

    def cost(self, workload: Workload) -> float:
        return 8.0

    def stages(self, sample_rate: float) -> tuple[Stage, ...]:
        length, history = self.frame_length(sample_rate), 2 * TAPS
        return Frames(length, history), Screen(length, history), Bursts(length, sample_rate)


@dataclass(frozen=True)
class Bursts:
    """Screened -> scores. A frame that cannot be judged scores 0."""

    length: int
    sample_rate: float

    def start(self) -> Step:
        cell = math.ceil(self.sample_rate / CELL_RATE)
        taper = np.hanning(self.length + 2)[1:-1]
        frame, fades = self.length / self.sample_rate, cell / self.sample_rate / np.array(DECAYS)
        keep_spectrum, keep_level = np.exp(-frame / np.array([SPECTRUM_MEMORY, LEVEL_MEMORY]))
        odds = np.outer(VIEW_ODDS, DECAY_ODDS).astype(f32)
        spectrum, levels = np.zeros(TAPS), np.zeros((len(VIEW_ODDS), 3))

        def step(frames: Screened) -> Array:
            power, freedom = _views(*frames, taper, cell, spectrum, keep_spectrum)
            edges = np.arange(PARTS + 1) * power.shape[2] // PARTS
            parts = np.add.reduceat(power, edges[:-1], axis=2) / np.diff(edges)
            parts.sort(axis=2)
            noise = _track(parts, freedom * power.shape[2], levels, keep_level)
            return _log_ratios(power, noise, freedom, np.exp(-fades).astype(f32), odds)

        return step


@reduction
def _views(
    audio: Array, usable: Array, taper: Array, cell: int, spectrum: Array, keep: float
) -> tuple[Array, Array]:
    """z² (frame, view, cell), and the degrees of freedom of one cell (frame, view)."""
    length, cells = len(taper), len(taper) // cell
    power, freedom = np.zeros((len(usable), 3, cells), f32), np.ones((len(usable), 3))
    once, twice = np.empty(length + TAPS, f32), np.empty(length, f32)
    work, correlation, taps = np.zeros(length + TAPS), np.empty(TAPS), np.empty(TAPS)
    for m in range(len(usable)):
        if not usable[m]:
            continue
        frame = audio[m * length :]
        autocorrelate(frame[2 * TAPS :], taper, work, correlation)
        # Each frame counts by the inverse of its own error, so a loud snap counts for little.
        weight = 1 / max(levinson(correlation, TAPS - 1, taps), 1e-300)
        for lag in range(TAPS):
            spectrum[lag] = keep * spectrum[lag] + weight * correlation[lag]
        levinson(spectrum, TAPS - 1, taps)
        convolve(frame, taps, once)
        convolve(once, taps, twice)
        gain, spread = dot(taps, taps), 1.0
        for lag in range(1, TAPS):
            spread += 2 * (dot(taps[lag:], taps) / gain) ** 2
        freedom[m, 0], freedom[m, 1] = cell, cell / spread
        white, out, at = once[TAPS:], power[m], np.uint64(0)
        shrink = f32(1 / np.sqrt(gain))
        for j in range(cells):
            plain = quiet = low = f32(0)
            for _ in range(cell):
                plain += white[at] * white[at]
                quiet += (shrink * twice[at]) ** 2
                low += white[at]
                at += np.uint64(1)
            out[0, j], out[1, j], out[2, j] = plain, quiet, low * low
    return power, freedom


@reduction
def _track(parts: Array, freedom: Array, levels: Array, keep: float) -> Array:
    """The noise in z² (frame, view): a running mean of each frame's floor, held close to it."""
    noise = np.zeros(freedom.shape)
    for view in range(len(levels)):
        level, previous, age = levels[view, 0], levels[view, 1], levels[view, 2]
        for m in range(len(parts)):
            ranked = parts[m, view]
            # A median of χ² values lies below their mean (Wilson and Hilferty).
            bias = (1 - 2 / 9 / max(freedom[m, view] / PARTS, 1.0)) ** 3
            floor = (ranked[PARTS // 2 - 1] + ranked[PARTS // 2]) / 2 / bias
            if not 1e-36 < floor < 1e36:
                age = 0
                continue
            leeway = np.exp(LEEWAY * np.sqrt(2 / freedom[m, view]))
            level = keep * level + (1 - keep) * floor if age else floor
            level = min(max(level, floor / leeway), max(floor, previous) * leeway)
            noise[m, view] = level if age >= ONSET else max(level, ranked[PARTS - 2])
            previous, age = floor, age + 1
        levels[view, 0], levels[view, 1], levels[view, 2] = level, previous, age
    return noise


@reduction
def _log_ratios(power: Array, noise: Array, freedom: Array, fades: Array, odds: Array) -> Array:
    count, views, cells = power.shape
    scores, sums = np.zeros(count, f32), np.empty((views, 3, cells), f32)
    slope, offset = np.empty((views, 3), f32), np.empty((views, 3), f32)
    short, middle, long = fades[0], fades[1], fades[2]
    for m in range(count):
        if not (noise[m, 0] and noise[m, 1] and noise[m, 2]):
            continue
        top = f32(-np.inf)
        for view in range(views):
            # Σ e^(-(t - t₀)/τ) z², taking plain noise to follow the frame.
            z, out, scale = power[m, view], sums[view], f32(1 / noise[m, view])
            a, b, c = (
                f32(1) / (f32(1) - short),
                f32(1) / (f32(1) - middle),
                f32(1) / (f32(1) - long),
            )
            top_a = top_b = top_c = f32(0)
            for j in range(cells - 1, -1, -1):
                value = min(z[j] * scale, f32(1e30))
                a, b, c = short * a + value, middle * b + value, long * c + value
                out[0, j], out[1, j], out[2, j] = a, b, c
                top_a, top_b, top_c = max(top_a, a), max(top_b, b), max(top_c, c)
            for k, highest in enumerate((top_a, top_b, top_c)):
                slope[view, k], offset[view, k] = _weights(fades[k], freedom[m, view])
                offset[view, k] += log(odds[view, k] / f32(cells))
                top = max(top, slope[view, k] * highest + offset[view, k])
        total = f32(0)
        for view in range(views):
            for k in range(3):
                row, times, plus = sums[view, k], slope[view, k], offset[view, k] - top
                for j in range(cells):
                    total += exp(min(times * row[j] + plus, f32(0)))
        scores[m] = top + log(max(total, f32(1)))
    return scores


@reduction
def _weights(fade: float, freedom: float) -> tuple[float, float]:
    """ln Λ = slope · Σ e^(-(t - t₀)/τ) z² + offset, with c set for a snap that is just audible."""
    samples = max(freedom / (1 - fade), 1.0)
    rise = 3.5 / np.sqrt(samples) + 5 / samples
    c, half = rise / (1 + rise), samples * (1 - fade) / 2
    offset, c_power, fade_power = 0.0, 1.0, 1.0
    for n in range(1, 25):  # Σ_t ln(1 - c fade^t) as a series in c
        c_power, fade_power = c_power * c, fade_power * fade
        offset -= c_power / (n * (1 - fade_power))
    return half * c, half * offset
