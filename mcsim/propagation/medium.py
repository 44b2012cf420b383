"""One drawn ocean, as a solver needs it."""

from dataclasses import dataclass

import numpy as np

from mcsim.arrays import Array


@dataclass(frozen=True, eq=False)
class Medium:
    """SI units, and dB per wavelength. The source is at range 0."""

    profile: Array  # rows of (depth, sound speed), from the surface to the deepest water
    bathymetry: Array  # rows of (range, depth), from the source to the farthest receiver
    seabed_speed: float
    seabed_density: float
    seabed_attenuation: float
    source_depth: float
    depths: Array  # of each receiver
    ranges: Array

    @property
    def flat(self) -> bool:
        return bool(np.ptp(self.bathymetry[:, 1]) == 0)

    @property
    def deepest(self) -> float:
        return float(self.bathymetry[:, 1].max())

    @property
    def slowest(self) -> float:
        return float(self.profile[:, 1].min())

    @property
    def fastest(self) -> float:
        return float(self.profile[:, 1].max())

    @property
    def critical_angle(self) -> float:
        """The steepest grazing angle that the waveguide traps, in radians."""
        return float(np.arccos(self.slowest / max(self.seabed_speed, self.fastest)))

    def water_depth(self, ranges: Array | float) -> Array:
        return np.interp(ranges, *self.bathymetry.T)

    def speed(self, depths: Array | float) -> Array:
        return np.interp(depths, *self.profile.T)
