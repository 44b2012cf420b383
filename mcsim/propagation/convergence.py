"""How alike two solutions are, and refining a solver until they are alike enough."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from mcsim.arrays import Array
from mcsim.propagation.emission import Probes
from mcsim.propagation.medium import Medium

CONVERGED = 0.999  # what refinement aims for
TRUSTED = 0.99  # below this, an engine that can be refined no further is refused
FAINT = 1e-3  # of the free field's amplitude; errors are not measured against less than this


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
    solve: Callable[[Medium, int], Array],
    levels: Sequence[int],
    target: float = CONVERGED,
) -> tuple[int, Check]:
    """The first level that agrees with the next in every ocean; failing that, the last but one."""
    index, checks = 0, []
    for medium in media:
        coarse = solve(medium, levels[index])
        while True:
            fine = solve(medium, levels[index + 1])
            check = compare(medium, probes, coarse, fine)
            if check.agreement >= target or index + 2 == len(levels):
                break
            index, coarse = index + 1, fine
        checks.append(check)
        if check.agreement < TRUSTED:
            break
    return levels[index], min(checks)
