"""Finite elements over depth, for the parabolic equation."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from mcsim.arrays import Array
from mcsim.propagation.medium import Medium

_SAMPLES = (np.arange(8) + 0.5) / 8  # places in an element at which the profile is averaged


@dataclass(frozen=True)
class DepthGrid:
    """Even elements down to the deepest water, then a few that stand for the whole half-space.

    Those have complex, growing lengths. Integrated at their midpoints they have exactly the
    half-space's impedance, whatever their length, so nothing is reflected (Guddati's method).
    """

    spacing: float
    slowness: Array  # (element, 2): the mean 1/c² of water, weighted to its upper and lower node
    absorber: Array  # complex lengths

    @classmethod
    def of(cls, medium: Medium, spacing: float, reach: float) -> Self:
        """The absorber takes waves with vertical scales from `spacing` to `reach`."""
        at_source = float(medium.water_depth(0))
        spacing = at_source / math.ceil(at_source / spacing)
        elements = np.arange(math.ceil(medium.deepest / spacing) + 2)
        slowness = medium.speed((elements[:, None] + _SAMPLES) * spacing) ** -2
        weights = np.column_stack([1 - _SAMPLES, _SAMPLES]) / (len(_SAMPLES) / 2)
        count = 3 + math.ceil(2 * math.log(max(reach / spacing, 4)))
        absorber = np.geomspace(2 * spacing, max(reach, 8 * spacing), count) * np.exp(
            -0.25j * np.pi
        )
        return cls(spacing, slowness @ weights, absorber)

    def stencils(self, depths: Array, floors: Array) -> tuple[Array, Array]:
        """Four nodes in the water around each depth, and their cubic weights."""
        position = depths / self.spacing
        last = np.floor(floors / self.spacing + 1e-6)
        first = np.maximum(np.minimum(np.floor(position) - 1, last - 3), 0)
        a, b, c, d = position - first - np.arange(4)[:, None]
        weights = np.column_stack([-b * c * d / 6, a * c * d / 2, -a * b * d / 2, a * b * c / 6])
        return first.astype(int)[:, None] + np.arange(4), weights
