"""How alike two solutions are, and refining a solver until they are alike enough."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np

from mcsim.arrays import Array
from mcsim.errors import InputError
from mcsim.propagation.emission import Probes
from mcsim.propagation.medium import Medium

CONVERGED = 0.999  # what refinement aims for
CLOSE = 0.9996  # for one of several errors that must together leave CONVERGED
TRUSTED = 0.99  # below this, an engine that can be refined no further is refused
FAINT = 1e-3  # of the free field's amplitude; errors are not measured against less than this

Solve = Callable[[Medium, int], Array]
"""H (receiver, probe) in an ocean, at a level of refinement."""


class ConvergenceError(InputError):
    """A solver that disagrees with itself, however far it is refined."""


@dataclass(frozen=True, order=True)
class Check:
    """The agreement of two solutions, at the receiver where it is worst."""

    agreement: float
    depth: float = field(default=0.0, compare=False)
    range: float = field(default=0.0, compare=False)

    @property
    def rounded(self) -> float:
        return round(self.agreement, 5)

    def __str__(self) -> str:
        return (
            f"the waveforms correlate {self.agreement:.3f} at receiver.range = {self.range:g} m "
            f"and receiver.depth = {self.depth:g} m"
        )


def compare(medium: Medium, probes: Probes, first: Array, second: Array) -> Check:
    """1 − ‖a − b‖²/(‖a‖² + ‖b‖²) of the received waveforms, from H (receiver, probe).

    This is their correlation, lowered further by any difference in level.
    """
    floor = 2 * (FAINT / medium.distances[:, None]) ** 2
    error = np.abs(first - second) ** 2 @ probes.weights
    energy = (np.abs(first) ** 2 + np.abs(second) ** 2 + floor) @ probes.weights
    agreement = np.nan_to_num(1 - error / energy, nan=-1).min(axis=1)
    worst = agreement.argmin()
    return Check(float(agreement[worst]), float(medium.depths[worst]), float(medium.ranges[worst]))


def refine(
    media: list[Medium],
    probes: Probes,
    solve: Solve,
    levels: int,
    targets: tuple[float, float],
    ahead: int = 1,
) -> tuple[int, Check]:
    """The first level that agrees in every ocean with the one so far `ahead`, or the last to try.

    `targets` are the agreements wanted in the first ocean and in the others.
    """
    level, checks = 0, list[Check]()
    for medium in media:
        at = cache(partial(solve, medium))
        while True:
            check = compare(medium, probes, at(level), at(level + ahead))
            if check.agreement >= targets[bool(checks)] or level + ahead + 1 >= levels:
                break
            level += 1
        checks.append(check)
        if check.agreement < TRUSTED:
            break
    return level, min(checks)


def approach(
    media: list[Medium],
    probes: Probes,
    solve: Solve,
    truth: Callable[[Medium, Probes], Array],
    levels: int,
    floor: float,
) -> tuple[int, Check]:
    """The first level that agrees with another solver in every ocean, or nearly as well as any.

    It gives up at the first ocean whose agreement stays below `floor`.
    """
    level, checks = 0, []
    for medium in media:
        exact, tried = truth(medium, probes), {}
        for candidate in range(level, levels):
            tried[candidate] = compare(medium, probes, solve(medium, candidate), exact)
            if tried[candidate].agreement >= CLOSE:
                break
        best = max(tried.values()).agreement
        enough = CLOSE if best >= CLOSE else best - (1 - best) / 4
        level = min(n for n, check in tried.items() if check.agreement >= enough)
        checks.append(tried[level])
        if tried[level].agreement < floor:
            break
    return level, min(checks)
