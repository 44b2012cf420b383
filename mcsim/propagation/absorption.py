"""Volume absorption in sea water."""

import math

from mcsim.arrays import Array

DB_PER_NEPER = 20 / math.log(10)


def thorp(frequency: Array) -> Array:
    """Thorp's formula, as Bellhop has it, in nepers per metre."""
    square = (frequency / 1000) ** 2
    db_per_km = 3.3e-3 + 0.11 * square / (1 + square) + 44 * square / (4100 + square)
    return (db_per_km + 3e-4 * square) / (1000 * DB_PER_NEPER)
