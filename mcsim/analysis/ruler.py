"""Placing scores among sorted marks, which is all that ranks and thresholds need."""

import numpy as np

from mcsim.arrays import Array
from mcsim.kernels import kernel


class Ruler:
    """Gives each value a code: 2i + 1 if it equals mark i, 2i if it lies just below mark i.

    Codes rise with the value, and ties on a mark are counted exactly. NaN gets the last code.
    """

    def __init__(self, marks: Array) -> None:
        self.marks = np.unique(marks[~np.isnan(marks)]).astype(float)
        self.size = 2 * len(self.marks) + 2
        # A table over the bulk of the marks leaves only a step or two of each search.
        finite = self.marks[np.isfinite(self.marks)]
        low, high = finite[[len(finite) // 500, -1 - len(finite) // 500]] if len(finite) else (0, 0)
        slots = min(4 * len(self.marks) + 1024, 2**18)
        self._low, self._scale = float(low), float(min(slots / (high - low or 1), 1e300))
        self._guide = _guide(self.marks, self._low, self._scale, slots)

    def codes(self, values: Array) -> Array:
        flat = np.ascontiguousarray(values).reshape(-1)
        return _codes(flat, self.marks, self._guide, self._low, self._scale).reshape(values.shape)


@kernel
def _slot(value: float, low: float, scale: float, slots: int) -> int:
    return int(min(max((value - low) * scale, 0.0), slots - 1.0))


@kernel
def _guide(marks: Array, low: float, scale: float, slots: int) -> Array:
    """How many marks lie in the slots before each."""
    guide = np.zeros(slots + 1, np.int32)
    for mark in marks:
        guide[_slot(mark, low, scale, slots) + 1] += 1
    for slot in range(slots):
        guide[slot + 1] += guide[slot]
    return guide


@kernel
def _codes(values: Array, marks: Array, guide: Array, low: float, scale: float) -> Array:
    codes = np.empty(len(values), np.uint32)
    for i in range(len(values)):
        value = values[i]
        if np.isnan(value):
            codes[i] = 2 * len(marks) + 1
            continue
        slot = _slot(value, low, scale, len(guide) - 1)
        first, last = np.int64(guide[slot]), np.int64(guide[slot + 1])
        while first < last:
            middle = (first + last) >> 1
            if marks[middle] < value:
                first = middle + 1
            else:
                last = middle
        codes[i] = 2 * first + (first < len(marks) and marks[first] == value)
    return codes


@kernel
def count_by_unit(codes: Array, rows: Array, columns: Array, counts: Array) -> None:
    """counts[row's unit, column's unit, code] += 1, for codes (row, column)."""
    for i in range(codes.shape[0]):
        table = counts[rows[i]]
        for j in range(codes.shape[1]):
            table[columns[j], codes[i, j]] += 1


@kernel
def sum_by_unit(codes: Array, rows: Array, columns: Array, weights: Array, sums: Array) -> None:
    """sums[row's unit, column's unit] += (weights[code], 1), NaN's code aside."""
    for i in range(codes.shape[0]):
        table = sums[rows[i]]
        for j in range(codes.shape[1]):
            if codes[i, j] < len(weights):
                table[columns[j], 0] += weights[codes[i, j]]
                table[columns[j], 1] += 1
