"""From an instrument's rows, as it took them, to one profile."""

from dataclasses import dataclass

import numpy as np

from mcsim.arrays import Array
from mcsim.ocean.profile import SPEED
from mcsim.ocean.seabed import DEEPEST

MID_LATITUDE = 45.0  # if none is known; depths are then right to 0.3%
SPLASH = 0.5  # m; above this, a conductivity cell may still hold air


@dataclass(frozen=True)
class Record:
    """Columns by quantity, in m, dbar, m/s, °C, PSU and mS/cm; NaN where missing or flagged."""

    columns: dict[str, Array]
    latitude: float | None = None

    def profile(self, latitude: float | None = None) -> tuple[Array, Array]:
        """Increasing depths, and their sound speeds."""
        latitude = next(x for x in (latitude, self.latitude, MID_LATITUDE) if x is not None)
        depth, pressure = self._vertical(latitude)
        salinity = self._salinity(pressure)
        speed = self._speed(pressure, salinity)
        good = (depth >= 0) & (depth <= DEEPEST) & (speed >= SPEED.low) & (speed <= SPEED.high)
        if salinity is not None and (deeper := good & (depth > SPLASH) & (salinity > 0)).any():
            settled = salinity[deeper][depth[deeper].argmin()]
            good &= ~((depth <= SPLASH) & (salinity < 0.95 * settled))
        if len(np.unique(depth[good])) < 2:
            raise ValueError(
                f"fewer than two of its {len(depth)} rows are unflagged, in the water, and have a "
                f"sound speed between {SPEED.low:g} and {SPEED.high:g} m/s. Check the columns and "
                "their units"
            )
        return _descent(depth[good], speed[good])

    def _vertical(self, latitude: float) -> tuple[Array, Array]:
        import gsw

        if "depth" in self.columns:
            depth = self.columns["depth"]
            if (depth < -2).sum() > (depth > 0).sum():  # heights, negative downwards
                depth = -depth
            return depth + 0.0, gsw.p_from_z(-np.maximum(depth, 0), latitude)
        if "pressure" not in self.columns:
            raise ValueError("it has neither depth nor pressure")
        return 0.0 - gsw.z_from_p(self.columns["pressure"], latitude), self.columns["pressure"]

    def _salinity(self, pressure: Array) -> Array | None:
        import gsw

        if "salinity" not in self.columns and {"conductivity", "temperature"} <= set(self.columns):
            measured = self.columns["conductivity"], self.columns["temperature"]
            return gsw.SP_from_C(*measured, pressure)
        return self.columns.get("salinity")

    def _speed(self, pressure: Array, salinity: Array | None) -> Array:
        import gsw

        if "sound_speed" in self.columns:
            return self.columns["sound_speed"]
        if "temperature" not in self.columns or salinity is None:
            lacking = "salinity" if "temperature" in self.columns else "temperature"
            raise ValueError(f"it has no sound speed, and no {lacking} to work it out from")
        temperature = self.columns["temperature"]
        sea = (salinity >= 0) & (salinity < 50) & (temperature > -3) & (temperature < 45)
        absolute = gsw.SR_from_SP(np.where(sea, salinity, np.nan))
        return gsw.sound_speed_t_exact(absolute, temperature, pressure)


def _descent(depth: Array, speed: Array) -> tuple[Array, Array]:
    """The last pass through each depth on the way down, which leaves out soaking and heave.

    A record of the way up is read backwards, and rows in no order are sorted.
    """
    share = (depth - depth.min()) / np.ptp(depth)
    steps = np.diff(share)
    turns_down = np.any(np.diff(np.sign(steps)) == 2)
    if turns_down and np.mean(np.abs(steps) > 0.25) > 0.25 and len(np.unique(depth)) == len(depth):
        return np.sort(depth), speed[np.argsort(depth)]
    deep = share[(share > 0.8) | (share < 0.2)] > 0.5
    if (dives := np.count_nonzero(np.diff(deep, prepend=False) & deep)) > 1:
        raise ValueError(f"it goes down {dives} times. Save each cast in a file of its own")
    if share[: depth.argmax() + 1].min() > 0.2:
        depth, speed = depth[::-1], speed[::-1]
    depth, speed = depth[depth.argmax() :: -1], speed[depth.argmax() :: -1]
    kept = np.diff(np.minimum.accumulate(depth), prepend=np.inf) < 0
    return depth[kept][::-1], speed[kept][::-1]
