"""The seabed: a fluid half-space, flat or sloping."""

from itertools import pairwise
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, Discriminator, Tag

from mcsim.arrays import Array
from mcsim.ocean.uncertain import Member, Uncertain, UncertainNumber, Within, extremes
from mcsim.parameters import Part, parameter

DEEPEST = 12_000
LIMITS = {
    "depth": Within(0.5, DEEPEST, "m", "positive downwards"),
    "sound_speed": Within(1000, 7000, "m/s"),
    "density": Within(1000, 5000, "kg/m³", "1.8 g/cm³ is 1800 kg/m³"),
    "attenuation": Within(0, 10, "dB per wavelength"),
}

Points = tuple[tuple[float, ...], ...]


def _check_points(points: Points) -> Points:
    if not points or any(len(point) != 2 for point in points):
        raise ValueError("must be one depth or [[range, depth], ...], in metres")
    if any(far <= near for (near, _), (far, _) in pairwise(points)):
        raise ValueError("the ranges of [[range, depth], ...] must increase")
    if points[0][0] > 0:
        raise ValueError(f"must start at the source, range 0, not at {points[0][0]:g} m")
    if not all(0 <= depth <= DEEPEST for _, depth in points):
        raise ValueError(f"depths must lie between 0 and {DEEPEST} m (positive downwards)")
    return points


def _shape(value: Any) -> str:
    return "<sloping>" if isinstance(value, list | tuple) else "<flat>"


Depth = Annotated[
    Annotated[UncertainNumber, LIMITS["depth"], Tag("<flat>")]
    | Annotated[Points, AfterValidator(_check_points), Tag("<sloping>")],
    Discriminator(_shape),
]


class Seabed(Part):
    """A fluid half-space. Every value is needed, unless `ocean.env` supplies it."""

    depth: Depth | None = parameter(
        "Water depth, or [[range, depth], ...] from the source outwards", "m", None
    )
    sound_speed: Annotated[UncertainNumber | None, LIMITS["sound_speed"]] = parameter(
        "Compressional speed", "m/s", None
    )
    density: Annotated[UncertainNumber | None, LIMITS["density"]] = parameter(
        "Density", "kg/m³", None
    )
    attenuation: Annotated[UncertainNumber | None, LIMITS["attenuation"]] = parameter(
        "Compressional attenuation", "dB per wavelength", None
    )

    def draw(self, name: str, member: Member) -> Array:
        """This ocean's value. The high extreme rings longest, so it has the least attenuation."""
        member = member.opposite() if name == "attenuation" else member
        limits = LIMITS[name]
        return member.draw(f"seabed.{name}", getattr(self, name), limits.low, limits.high)

    def drawn(self, member: Member) -> dict[str, Array]:
        """The uncertain values, by dotted key."""
        uncertain = [name for name, value in self if isinstance(value, Uncertain)]
        return {f"seabed.{name}": self.draw(name, member) for name in uncertain}

    def bathymetry(self, member: Member) -> Array:
        """Rows of (range, depth); one row where the seabed is flat."""
        if isinstance(self.depth, tuple):
            return np.array(self.depth)
        return np.array([[0.0, self.draw("depth", member)]])

    def depth_limits(self, near: float, far: float) -> tuple[float, float]:
        """The shallowest and deepest water between two ranges."""
        assert self.depth is not None
        if not isinstance(self.depth, tuple):
            low, high = extremes(self.depth)
            return float(low), float(high)
        depths = section(np.array(self.depth), near, far)[:, 1]
        return float(depths.min()), float(depths.max())


def section(bathymetry: Array, near: float, far: float) -> Array:
    """The rows of (range, depth) from `near` to `far`, both included."""
    ranges, depths = bathymetry.T
    kept = np.concatenate([[near], ranges[(ranges > near) & (ranges < far)], [far]])
    return np.column_stack([kept, np.interp(kept, ranges, depths)])
