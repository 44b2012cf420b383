"""A one-way wave equation, marched out in range: the split-step Padé parabolic equation.

It is the coupled-mode solution written over depth rather than over modes, so it needs no roots
and includes the continuous spectrum. Energy is conserved as the seabed changes.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from mcsim.arrays import Array
from mcsim.parameters import parameter
from mcsim.propagation import pade
from mcsim.propagation.absorption import DB_PER_NEPER, thorp
from mcsim.propagation.convergence import TRUSTED, Check, ConvergenceError, Solve, refine
from mcsim.propagation.depth_grid import DepthGrid
from mcsim.propagation.emission import Probes
from mcsim.propagation.engine import SolverError
from mcsim.propagation.fullwave import FullWave
from mcsim.propagation.marching import march
from mcsim.propagation.medium import Medium

REFINEMENT = 1.5  # of the grid and the step, from level to level
LEVELS = 7
TARGET = 0.99985  # between levels; the error of the coarser is about three times their difference
CHECK_SECONDS = 15  # the convergence check tries no level that takes longer
NODES_PER_WAVELENGTH = 6  # vertically, of the steepest wave
STAIRS_PER_WAVELENGTH = 20  # a slope is a staircase
CLIFF = 0.3  # steeper slopes get no finer stairs
RANGE_RATIO = 8  # receivers nearer than this share of a march get their own, with wider angles
BAND_RATIO = 1.25  # frequencies this close share a grid


class Parabolic(FullWave):
    """A wide-angle parabolic equation. Right over slopes, near the source and below cutoff."""

    engine: Literal["parabolic"] = parameter("A wide-angle parabolic equation", default="parabolic")

    def solve(self, medium: Medium, frequency: Array, level: int) -> Array:
        field = np.empty((len(medium.ranges), len(frequency)), complex)
        loss = thorp(frequency) * (self.absorption == "thorp")
        for receivers, band, plan in _plans(medium, frequency, level):
            field[np.ix_(receivers, band)] = plan.run(frequency[band], loss[band])
        if not np.isfinite(field).all():
            raise SolverError("The parabolic equation diverged.")
        return field

    def settle(self, media: list[Medium], probes: Probes) -> tuple[int, Check]:
        return self._converge(media, probes, lambda m, level: self.at(m, probes.frequency, level))

    def truth(self, medium: Medium, probes: Probes) -> Array:
        """H (receiver, probe) for other engines to be held against."""
        solved: dict[int, Array] = {}

        def solve(medium: Medium, level: int) -> Array:
            return solved.setdefault(level, self.at(medium, probes.frequency, level))

        self._converge([medium], probes, solve)
        return solved[max(solved)]

    def seconds(self, medium: Medium, frequency: Array, level: int) -> float:
        frequency = frequency[frequency > 0]
        plans = _plans(medium, frequency, level)
        return sum(plan.seconds(frequency[band]) for _, band, plan in plans)

    def _converge(self, media: list[Medium], probes: Probes, solve: Solve) -> tuple[int, Check]:
        seconds = partial(self.seconds, media[0], probes.frequency)
        levels = max(2, sum(seconds(level) < CHECK_SECONDS for level in range(LEVELS)))
        level, check = refine(media, probes, solve, levels, (TARGET, TARGET))
        if check.agreement < TRUSTED:
            raise ConvergenceError(
                f"propagation: the parabolic equation does not converge. On its two finest grids "
                f'{check}. Try engine = "bellhop".'
            )
        return level, check


@dataclass(frozen=True)
class March:
    """The grid and the step for some receivers at some frequencies."""

    medium: Medium
    speed: float  # the slowest anywhere, so that X ≤ 0
    spacing: float
    step: float  # k₀·Δr
    near_field: bool

    def seconds(self, frequency: Array) -> float:
        steps = 2 * np.pi * frequency / self.speed * self.medium.ranges.max() / self.step
        steps += 2 * len(np.unique(self.medium.ranges))
        nodes = self.medium.deepest / self.spacing + 20
        return float(np.sum(1e-4 + steps * nodes * (2e-8 if self.medium.flat else 3e-8)))

    def run(self, frequency: Array, loss: Array) -> Array:
        """H (receiver, frequency), with a `loss` in the water in nepers per metre."""
        medium = self.medium
        ranges, column = np.unique(medium.ranges, return_inverse=True)
        stop_floors = medium.water_depth(ranges)
        wavelength = self.speed / frequency[0]
        grid = DepthGrid.of(medium, self.spacing, 2 * math.sqrt(wavelength * ranges[-1]))
        source = np.zeros(len(grid.slowness))
        nodes, weights = grid.stencils(np.array([medium.source_depth]), medium.bathymetry[:1, 1])
        source[nodes] = weights
        nodes, weights = grid.stencils(medium.depths, stop_floors[column])
        # The kernel meets the receivers range by range.
        order = np.argsort(column, kind="stable")
        bounds = np.searchsorted(column[order], np.arange(len(ranges) + 1))
        nodes, weights = nodes[order], weights[order]

        tangent = medium.seabed_attenuation / (2 * np.pi * DB_PER_NEPER)
        seabed = (self.speed / medium.seabed_speed / (1 + 1j * tangent)) ** 2 - 1
        wavenumber = 2 * np.pi * frequency / self.speed
        water = grid.slowness * self.speed**2 - 1
        index = (self.speed / medium.mean_speed) ** 2
        field = np.empty((len(frequency), len(order)), complex)
        for k, nepers, out in zip(wavenumber, loss, field, strict=True):
            step = pade.step_for(self.step, self.near_field, k * grid.spacing, index)
            whole = (k * ranges // step.size).astype(int)
            stops = whole + np.arange(len(ranges))
            middles = np.arange(stops[-1] + 1.0)
            middles += 0.5 - np.searchsorted(stops, middles)
            floors = medium.water_depth(middles * step.size / k)
            floors[stops] = stop_floors
            march(
                (k * grid.spacing, k * grid.absorber, k * floors),
                (water - 2j * nepers / k, seabed, medium.density_ratio),
                (step.poles, step.residues, source),
                (stops, bounds, nodes, weights, k * step.weights(k * ranges)),
                out,
            )
        return field.T[np.argsort(order)]


def _plans(medium: Medium, frequency: Array, level: int) -> Iterator[tuple[Array, Array, March]]:
    speed, fineness = min(medium.slowest, medium.seabed_speed), REFINEMENT**level
    zones = np.floor(np.log(medium.ranges.max() / medium.ranges) / np.log(RANGE_RATIO))
    bands = np.floor(np.log(frequency) / np.log(BAND_RATIO))
    for zone in np.unique(zones):
        receivers = np.flatnonzero(zones == zone)
        part = medium.only(receivers)
        nearest, slope = part.ranges.min(), min(part.steepest_slope, CLIFF)
        angle = part.steepest_angle(bounces=3)
        longest = pade.longest_step(angle)
        nodes = NODES_PER_WAVELENGTH * max(math.sin(angle), 0.5) * fineness
        if slope:
            longest = min(longest, 2 * np.pi / (STAIRS_PER_WAVELENGTH * slope))
        for band in np.unique(bands):
            distance = 2 * np.pi * BAND_RATIO**band / speed * nearest
            near_field = bool(distance < 48 or nearest < 0.4 * part.water_depth(nearest))
            # Far away, a few steps must first have damped the waves that are too steep.
            size = min(pade.NEAR_FIELD_STEP, distance / 2) if near_field else distance / 6
            step = pade.rung(min(size, longest / fineness))
            spacing = speed / BAND_RATIO ** (band + 1) / nodes
            spacing = min(spacing, part.bathymetry[:, 1].min() / (8 * fineness))
            plan = March(part, speed, spacing, step, near_field)
            yield receivers, np.flatnonzero(bands == band), plan
