"""How far away a call is heard."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from mcsim.analysis.curves import bounded
from mcsim.analysis.estimate import Estimate
from mcsim.analysis.profiles import Profiles
from mcsim.arrays import Array
from mcsim.errors import InputError

RANGE = "receiver_range"
_LEVELS = {"range_50": 0.5, "range_90": 0.9}
_NEGLIGIBLE_RIM = 0.05
_COARSE_STEP = 0.4


def detection_range(ds: xr.Dataset, pfa: float = 1e-3, *, by: str | None = None) -> xr.Dataset:
    """`range_50`, `range_90`, `effective_radius` and `effective_area`, with `_low` and `_high`.

    The ranges are where Pd last falls through 50% and 90%; NaN if that is not inside the grid.
    The radius is √(2∫r·(Pd - Pfa)/(1 - Pfa) dr). Where the grid ends before Pd has fallen,
    `truncated` is set, the radius is a lower bound, upper limits are infinite and it warns.
    """
    result = range_table(ds, pfa, by)
    if result["truncated"].any():
        warnings.warn(
            f"the grid ends at {float(ds[RANGE].max()):g} m, before Pd has fallen: the results "
            "marked `truncated` are lower bounds. Sweep receiver.range farther.",
            stacklevel=2,
        )
    return result


def has_ranges(ds: xr.Dataset) -> bool:
    """Whether the Dataset holds what `detection_range` needs."""
    swept = ds["score"].sizes.get(RANGE, 0) > 1 and ds[RANGE].dtype.kind in "fiu"
    return swept and not {"snr", "snr_db"} & set(ds.coords)


def range_table(ds: xr.Dataset, pfa: float, by: str | None = None) -> xr.Dataset:
    if not has_ranges(ds):
        raise InputError(
            'a detection range needs a sweep over "receiver.range" and physical levels '
            "(source.level and noise.level): with snr, the call is as loud at every range"
        )
    if not 0 < pfa < 0.5:
        raise InputError(f"pfa = {pfa}: must be above 0 and below 0.5")
    profiles = Profiles(ds, RANGE, pfa, by)
    result = profiles.dataset(lambda index: _row(profiles.positions, profiles.curves[index], pfa))
    for name in result.data_vars.keys() - {"truncated", "note"}:
        result[name].attrs["units"] = "m²" if "area" in str(name) else "m"
    return result


def _row(ranges: Array, curve: Sequence[Estimate], pfa: float) -> dict[str, Any]:
    pd = np.array([estimate.value[0] for estimate in curve])
    low, high = np.array([estimate.fraction_bounds() for estimate in curve])[..., 0].T
    row: dict[str, Any] = {}
    notes = []
    for name, level in _LEVELS.items():
        value, nearest, farthest = (_last_crossing(ranges, p, level) for p in (pd, low, high))
        inside = value if 0 < value < np.inf else np.nan
        if not np.isnan(inside):
            # The more Pd falls within one step of the grid, the less is known of where.
            i = np.flatnonzero(pd >= level)[-1]
            slack = (pd[i] - pd[i + 1]) * (ranges[i + 1] - ranges[i])
            nearest = min(nearest, max(ranges[i], value - np.hypot(value - nearest, slack)))
            farthest = max(farthest, min(ranges[i + 1], value + np.hypot(farthest - value, slack)))
            if pd[i] - pd[i + 1] > _COARSE_STEP:
                notes.append(f"add ranges between {ranges[i]:g} and {ranges[i + 1]:g} m")
        row |= bounded(name, inside, min(nearest, ranges[-1]), max(farthest, ranges[0]))
        if value == 0:
            notes.append(f"Pd is below {level:.0%} at every range")

    # The trapezoid rule for 2∫r·p dr; nearer than the first range, p is as it is there.
    weights = ranges * np.convolve(np.diff(ranges), [1, 1])
    weights[0] += ranges[0] ** 2
    heard = Estimate.combine(curve, weights / weights.sum() / (1 - pfa))
    heard = replace(heard, value=np.clip(heard.value - pfa / (1 - pfa), 0, 1))
    grid_error = np.linalg.norm(np.diff(ranges**2) * np.diff(pd) ** 2 / 2) / ranges[-1] ** 2
    reach = np.hypot(np.ravel(heard.fraction_bounds()) - heard.value, grid_error) * [-1, 1]
    radius = ranges[-1] * np.sqrt(np.clip(heard.value + np.array([0, *reach]), 0, 1))
    rim = (pd[-1] - pfa) * ranges[-1] ** 2 > _NEGLIGIBLE_RIM * radius[0] ** 2
    truncated = bool(pd[-1] >= 0.5 or (rim and low[-1] > 2 * pfa))
    if truncated:
        radius[2] = np.inf
        notes.append(f"the grid ends while Pd is still {pd[-1]:.2g}")
    row |= bounded("effective_radius", *radius) | bounded("effective_area", *np.pi * radius**2)
    return row | {"truncated": truncated, "note": "; ".join(dict.fromkeys(notes))}


def _last_crossing(ranges: Array, pd: Array, level: float) -> float:
    """0 if Pd never reaches `level`, and infinite if it is still there at the grid's end."""
    if np.isnan(pd).any():
        return np.nan
    reached = np.flatnonzero(pd >= level)
    if not len(reached) or reached[-1] == len(pd) - 1:
        return np.inf if len(reached) else 0.0
    pair = slice(reached[-1], reached[-1] + 2)
    return float(np.interp(-level, -pd[pair], ranges[pair]))
