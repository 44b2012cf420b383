"""Normal modes from KRAKENC, leaky ones included."""

import math
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from mcsim.arrays import Array
from mcsim.errors import InputError
from mcsim.ocean import Member
from mcsim.parameters import parameter
from mcsim.propagation import toolbox
from mcsim.propagation.channel import Channel
from mcsim.propagation.convergence import TRUSTED, Check, approach
from mcsim.propagation.emission import Emission, Probes
from mcsim.propagation.engine import SolverError, Tuning
from mcsim.propagation.fullwave import FullWave
from mcsim.propagation.medium import Medium
from mcsim.propagation.parabolic import Parabolic

if TYPE_CHECKING:
    from mcsim.propagation.site import Site

MARGINS = (8, 16, 28, 45)  # by level: how many degrees past the critical angle modes are kept
STEEPEST = 72  # degrees; KRAKENC loses roots nearer the vertical
BATCH = 32  # frequencies in one run
LOST_ROOTS = ("KR0301", "KR0303")  # none found, or no convergence: both are common near cutoff


class Modes(FullWave):
    """Normal modes from KRAKENC. Over a slope they couple, and the parabolic engine takes over."""

    engine: Literal["modes"] = parameter("Normal modes from KRAKENC", default="modes")
    slack: ClassVar[int] = 2

    def tune(self, site: "Site", emission: Emission, seed: int) -> Tuning:
        if site.flat:
            return super().tune(site, emission, seed)
        return self.become(Parabolic).tune(site, emission, seed)

    def channels(
        self, site: "Site", member: Member, emission: Emission, tuning: Tuning
    ) -> list[Channel]:
        if site.flat:
            return super().channels(site, member, emission, tuning)
        return self.become(Parabolic).channels(site, member, emission, tuning)

    def cost(self, site: "Site", emission: Emission) -> float:
        if site.flat:
            return super().cost(site, emission)
        return self.become(Parabolic).cost(site, emission)

    def settle(self, media: list[Medium], probes: Probes) -> tuple[int, Check]:
        """No sum of modes holds the branch line, so only another solver can show its size."""

        def solve(medium: Medium, level: int) -> Array:
            return self.at(medium, probes.frequency, level)

        truth = self.become(Parabolic).truth
        level, check = approach(media, probes, solve, truth, len(MARGINS), TRUSTED)
        if check.agreement < TRUSTED:
            raise InputError(
                "propagation.engine = 'modes' is wrong here, as happens near the source and near "
                f"cutoff: against the parabolic equation, {check}. Leave the engine out."
            )
        return level, check

    def solve(self, medium: Medium, frequency: Array, level: int) -> Array:
        batches = np.array_split(frequency, math.ceil(len(frequency) / BATCH))
        return np.hstack([self._batch(medium, batch, _fastest(medium, level)) for batch in batches])

    def seconds(self, medium: Medium, frequency: Array, level: int) -> float:
        sine = math.sqrt(1 - (medium.slowest / _fastest(medium, level)) ** 2)
        wavelengths = medium.deepest * frequency / medium.slowest
        return float(np.sum(1e-4 + 1e-5 * sine * wavelengths**2 * (1 + wavelengths / 100)))

    def _batch(self, medium: Medium, frequency: Array, fastest: float) -> Array:
        """A frequency whose roots are lost spoils its run, so such a run is split to find it.

        That frequency alone is then solved by the parabolic equation, to the same accuracy.
        """
        try:
            return self._run(medium, frequency, fastest)
        except SolverError as error:
            if error.code not in LOST_ROOTS:
                raise
        if len(frequency) == 1:
            return self.become(Parabolic).truth(medium, Probes(frequency, np.ones((1, 1))))
        halves = np.array_split(frequency, 2)
        return np.hstack([self._batch(medium, half, fastest) for half in halves])

    def _run(self, medium: Medium, frequency: Array, fastest: float) -> Array:
        depths, ranges, row, column = medium.receiver_grid()
        case = toolbox.environment(medium, depths, ranges) | {
            "frequency": frequency,
            "attenuation": {"volume": self.absorption},
            "kraken": {
                "solver": "krakenc",
                "phase_speed": [0.99 * medium.slowest, fastest],
                "max_range": ranges[-1],
                "mode_depths": np.union1d(depths, medium.source_depth),
                "mode_limit": 9999,
            },
        }
        solutions = toolbox.run("kraken", case).frequencies
        return -np.array([one.field.pressure[0, row, column] for one in solutions], complex).T


def _fastest(medium: Medium, level: int) -> float:
    """The phase speed of the steepest mode that is kept."""
    angle = medium.critical_angle + math.radians(MARGINS[level])
    steepest = max(math.radians(STEEPEST), medium.critical_angle + 0.02)
    return medium.slowest / math.cos(min(angle, steepest))
