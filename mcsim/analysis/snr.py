"""The SNR that a detector needs, and its loss against the matched filter."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from scipy.special import ndtri

from mcsim.analysis.curves import bounded
from mcsim.analysis.estimate import Estimate
from mcsim.analysis.profiles import Profiles
from mcsim.analysis.study import Index
from mcsim.arrays import Array
from mcsim.errors import InputError


class Crossing(NamedTuple):
    decibels: Estimate
    slack: Array
    """What the grid's coarseness adds below and above, in dB."""
    note: str = ""


def required_snr(ds: xr.Dataset, pd: float, pfa: float, *, by: str | None = None) -> xr.Dataset:
    """The SNR at which each detector reaches `pd`: `snr_db` and `snr`, with `_low` and `_high`.

    With a matched filter among the detectors, `loss_db` is how much more each needs. The store's
    SNRs are interpolated, never extrapolated: outside them the answer is NaN and `note` says why.
    """
    dim = next((dim for dim in ("snr", "snr_db") if ds.sizes.get(dim, 0) > 1), None)
    if dim is None:
        raise InputError("required_snr needs a store with several values of snr or snr_db")
    if not 0 < pfa < pd < 1:
        raise InputError(f"pd = {pd}, pfa = {pfa}: they must satisfy 0 < pfa < pd < 1")
    profiles = Profiles(ds, dim, pfa, by)
    d = np.sqrt(profiles.positions if dim == "snr" else 10 ** (profiles.positions / 10))
    crossings = {index: _cross(d, curve, pd, pfa) for index, curve in profiles.curves.items()}
    if all(np.isnan(crossing.decibels.value[0]) for crossing in crossings.values()):
        notes = dict.fromkeys(crossing.note for crossing in crossings.values())
        raise InputError(
            f"no detector crosses Pd = {pd:g} within the store's SNRs: {'; '.join(notes)}"
        )
    kinds = (
        ds.get("detector_kind", ds.get("detector", xr.DataArray(""))).values.reshape(-1).tolist()
    )
    has_bound = "matched_filter" in kinds and "detector" in profiles.dims

    def row(index: Index) -> dict[str, Any]:
        own = crossings[index]
        decibels = _with_bounds(own.decibels, own.slack)
        columns = bounded("snr_db", *decibels) | bounded("snr", *10 ** (decibels / 10))
        if has_bound:
            at = list(index)
            at[profiles.dims.index("detector")] = kinds.index("matched_filter")
            bound = crossings[tuple(at)]
            loss = Estimate.combine([own.decibels, bound.decibels], (1, -1))
            slack = (own is not bound) * (own.slack + bound.slack[::-1])
            columns |= bounded("loss_db", *_with_bounds(loss, slack))
        return columns | {"note": own.note}

    return profiles.dataset(row).assign_coords(pd=pd)


def _with_bounds(estimate: Estimate, slack: Array) -> Array:
    below, above = np.minimum(estimate.half_width[0] + slack, 1e3)
    return estimate.value[0] + np.array([0, -below, above])


def _cross(d: Array, curve: Sequence[Estimate], pd: float, pfa: float) -> Crossing:
    """Φ⁻¹(Pd) is interpolated against d, along which the matched filter's is a straight line."""
    from scipy.interpolate import PchipInterpolator

    values = np.array([estimate.value[0] for estimate in curve])
    below = np.flatnonzero(values < pd)
    if np.isnan(values).any() or not len(below) or below[-1] == len(d) - 1:
        note = f"add {'higher' if len(below) else 'lower'} SNRs"
        return Crossing(replace(curve[0], value=np.array([np.nan])), np.zeros(2), note)
    i = below[-1]
    pair, ends = curve[i : i + 2], d[i : i + 2]
    edge = min(0.5 / curve[0].trials, 1 - pd, pd)
    z, target = ndtri(np.clip(values, edge, 1 - edge)), ndtri(pd)
    part = (target - z[i]) / (z[i + 1] - z[i])
    straight = ends[0] + part * (ends[1] - ends[0])
    used = (values > 0) & (values < 1)
    if not used[i : i + 2].all():  # a Pd of exactly 0 or 1 says only that the crossing is between
        if used[i] and z[i] > ndtri(pfa):  # the line from the origin, where Pd = Pfa, may say more
            straight = min(straight, d[i] * (target - ndtri(pfa)) / (z[i] - ndtri(pfa)))
        estimate = replace(Estimate.combine(pair, (0, 0)), value=20 * np.log10([straight]))
        return Crossing(estimate, 20 * np.abs(np.log10(ends / straight)), "add SNRs near it")
    fine = np.linspace(*ends, 257)  # type: ignore[call-overload]
    curved = PchipInterpolator([0, *d[used]], [ndtri(pfa), *z[used]])(fine)
    crossing = np.interp(target, curved, fine)
    density = np.exp(-(z[i : i + 2] ** 2) / 2) / np.sqrt(2 * np.pi)
    decibels_per_z = 20 / np.log(10) / crossing * (ends[1] - ends[0]) / (z[i + 1] - z[i])
    estimate = Estimate.combine(pair, -decibels_per_z * np.array([1 - part, part]) / density)
    slack = np.full(2, abs(10 * np.log10(crossing / straight)))
    return Crossing(replace(estimate, value=20 * np.log10([crossing])), slack)
