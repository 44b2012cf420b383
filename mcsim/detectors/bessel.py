"""Σ over cells of ln I₀(2√u), u = (template's power)·(cell's power), for many templates at once.

Where u stays small, ln I₀(2√u) is a short polynomial in u, and the sum is a matrix product. Each
cell gets the lowest degree that keeps the sum within ERROR_BOUND, judged on the largest u in the
batch at hand. Cells that no polynomial serves are evaluated one by one.
"""

import numpy as np

from mcsim.arrays import Array
from mcsim.kernels import f32, i32, inline, kernel, log_i0

ERROR_BOUND = 1e-3
_MAX_DEGREE = 8
_SMALLEST_OCTAVE = -20
_REACHES = 2.0 ** np.arange(_SMALLEST_OCTAVE, 5)
# Terms below 1e-12 are dropped, since denormal numbers are slow.
_LEAST_BASES = (1e-12 ** (1 / np.maximum(np.arange(_MAX_DEGREE + 1), 1))).astype(f32)


def _fit_polynomials() -> tuple[Array, Array]:
    """Coefficients (reach, degree, power) in u / reach, and their errors (reach, degree)."""

    def exact(fractions: Array) -> Array:
        return np.log(np.i0(2 * np.sqrt(np.outer(fractions, _REACHES))))

    coefficients = np.zeros((len(_REACHES), _MAX_DEGREE + 1, _MAX_DEGREE + 1))
    for terms in range(1, _MAX_DEGREE + 2):
        nodes = 0.5 - 0.5 * np.cos(np.pi * (np.arange(terms) + 0.5) / terms)
        fitted = np.linalg.solve(np.vander(nodes, increasing=True), exact(nodes))
        coefficients[:, terms - 1, :terms] = fitted.T
    grid = np.linspace(0, 1, 257)
    values = coefficients @ np.vander(grid, _MAX_DEGREE + 1, increasing=True).T
    errors = np.abs(values - exact(grid).T[:, None]).max(axis=2)
    rounding = np.finfo(f32).eps * np.abs(coefficients[..., 2:]).sum(axis=2)
    return coefficients.astype(f32), (errors + rounding).astype(f32)


_COEFFICIENTS, _ERRORS = _fit_polynomials()


class BesselSum:
    """The sum for fixed template powers (cell, template)."""

    def __init__(self, templates: Array) -> None:
        self._templates = np.ascontiguousarray(templates, f32)
        self._strongest = self._templates.max(axis=1)

    def __call__(self, power: Array, peak: Array, scale: float) -> Array:
        """The sums (trial, template) for u = scale · template · power[cell, trial]."""
        octaves, degrees = _choose(self._strongest, peak, f32(scale), _ERRORS)
        constant, slopes, higher_powers, higher_weights = _expand(
            self._templates, power, peak, f32(scale), octaves, degrees, _COEFFICIENTS
        )
        sums = slopes.T @ power
        sums += higher_weights.T @ higher_powers
        strong = np.flatnonzero(degrees == 0)
        return (_evaluate(self._templates, power, f32(scale), strong) + sums + constant).T


@kernel
def _choose(strongest: Array, peak: Array, scale: np.float32, errors: Array) -> tuple[Array, Array]:
    """Each cell's reach and degree; degree 0 if none serves. Shares of the bound go as √u."""
    cells = len(peak)
    octaves, degrees, shares = np.empty(cells, i32), np.zeros(cells, i32), np.empty(cells, f32)
    for cell in range(cells):
        largest = scale * strongest[cell] * peak[cell]
        octaves[cell] = max(int(f32(largest).view(i32) >> 23) - 126 - _SMALLEST_OCTAVE, 0)
        shares[cell] = np.sqrt(min(largest, f32(16))) + f32(1e-6)
    allowance = ERROR_BOUND / shares.sum()
    for cell in range(cells):
        if octaves[cell] < len(errors):
            for degree in range(1, _MAX_DEGREE + 1):
                if errors[octaves[cell], degree] <= allowance * shares[cell]:
                    degrees[cell] = degree
                    break
    return octaves, degrees


@kernel
def _expand(
    templates: Array,
    power: Array,
    peak: Array,
    scale: np.float32,
    octaves: Array,
    degrees: Array,
    coefficients: Array,
) -> tuple[float, Array, Array, Array]:
    """The polynomials' constant term, the weights of `power`, its higher powers and theirs."""
    count, trials = templates.shape[1], power.shape[1]
    rows = 0
    for degree in degrees:
        rows += max(degree - 1, 0)
    slopes = np.empty(templates.shape, f32)
    powers, weights = np.empty((rows, trials), f32), np.empty((rows, count), f32)
    base_power, base_weight = np.empty(trials, f32), np.empty(count, f32)
    constant, row = 0.0, 0
    for cell in range(len(degrees)):
        degree, octave = degrees[cell], min(octaves[cell], len(coefficients) - 1)
        per_reach = scale * i32(i32(127 - _SMALLEST_OCTAVE - octave) << 23).view(f32)
        slope = coefficients[octave, degree, 1] * per_reach
        for k in range(count):
            slopes[cell, k] = slope * templates[cell, k]
        if degree:
            constant += coefficients[octave, degree, 0]
        if degree < 2:
            continue
        to_power, to_weight = f32(1) / peak[cell], per_reach * peak[cell]
        for t in range(trials):
            base_power[t] = power[cell, t] * to_power
        for k in range(count):
            base_weight[k] = templates[cell, k] * to_weight
        for order in range(2, degree + 1):
            _raise(base_power, order, f32(1), powers[row])
            _raise(base_weight, order, coefficients[octave, degree, order], weights[row])
            row += 1
    return constant, slopes, powers, weights


@inline
def _raise(base: Array, order: int, factor: np.float32, out: Array) -> None:
    """out = factor · base^order, for base in [0, 1] and order up to 15."""
    least = _LEAST_BASES[order]
    for i in range(len(base)):
        first = base[i] if base[i] > least else f32(0)
        second = first * first
        fourth = second * second if order > 3 else f32(1)
        low = (first if order & 1 else f32(1)) * (second if order & 2 else f32(1))
        high = (fourth if order & 4 else f32(1)) * (fourth * fourth if order & 8 else f32(1))
        out[i] = factor * low * high


@kernel
def _evaluate(templates: Array, power: Array, scale: np.float32, cells: Array) -> Array:
    """The sum (template, trial) over `cells`, term by term."""
    sums = np.zeros((templates.shape[1], power.shape[1]))
    for cell in cells:
        for k in range(len(sums)):
            weight = scale * templates[cell, k]
            for t in range(power.shape[1]):
                sums[k, t] += log_i0(weight * power[cell, t])
    return sums
