"""The rational functions that step a wave field in range.

With the depth operator written k₀²(1 + X), a step of σ = k₀·Δr multiplies the field by
exp(−jσ(√(1 + X) − 1)) ≈ Σ residue / (X − pole), which is one tridiagonal solve per pole.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.polynomial import chebyshev

from mcsim.arrays import Array

POLES = 8
PHASE_SPAN = 18.0  # radians between the flattest and steepest wave that one step can hold


@dataclass(frozen=True)
class Step:
    """A step of `size` σ. It is right for waves whose grazing angles have `cosines` in range."""

    size: float
    poles: Array
    residues: Array
    cosines: Array
    fit: Array  # (cosine, 2·pole): from a function's values to weights of two steps' solves

    def weights(self, part: Array) -> Array:
        """Weights of two steps' solves that go `part` of one step, and divide by (1 + X)^¼."""
        phase = self.size * part[..., None] * (self.cosines - 1)
        return np.exp(-1j * phase) / np.sqrt(self.cosines) @ self.fit


def longest_step(angle: float) -> float:
    """The largest σ that holds grazing angles up to `angle` radians."""
    return PHASE_SPAN / (1 - np.cos(angle))


def step_within(size: float) -> Step:
    """A step of at most this σ, from a ladder whose rungs are worked out once."""
    return _step(int(np.floor(4 * np.log2(size))))


@lru_cache
def _step(rung: int) -> Step:
    """Interpolate by P/Q of degrees n − 1 and n.

    At real nodes, |Q|² − |P|² is a multiple of Π(X − node). So waves outside the range of the
    nodes, too steep or evanescent, die away.
    """
    size = 2 ** (rung / 4)
    lowest = max(1 - PHASE_SPAN / size, LOWEST)

    def nodes(count: int) -> tuple[Array, Array]:
        share = (1 + chebyshev.chebpts1(count)) / 2
        cosines = (lowest**POWER + (1 - lowest**POWER) * share) ** (1 / POWER)
        return cosines, np.exp(-1j * size * (cosines - 1))

    cosines, wanted = nodes(2 * POLES)
    half = (1 - lowest**2) / 2
    basis = chebyshev.chebvander((cosines**2 - 1) / half + 1, POLES)
    system = np.hstack([basis[:, :-1], -wanted[:, None] * basis[:, :-1]])
    top, bottom = np.split(np.linalg.solve(system, wanted * basis[:, -1]), 2)
    bottom = np.append(bottom, 1)
    roots = chebyshev.chebroots(bottom)
    slopes = chebyshev.chebval(roots, chebyshev.chebder(bottom))
    poles, residues = half * (roots - 1), half * chebyshev.chebval(roots, top) / slopes

    cosines, _ = nodes(4 * POLES)
    solves = 1 / (cosines[:, None] ** 2 - 1 - poles)
    both = np.hstack([solves, (solves @ residues)[:, None] * solves])
    return Step(size, poles, residues, cosines, np.linalg.pinv(both, CUT).T)

LOWEST=0.1
CUT=1e-6
POWER=1
