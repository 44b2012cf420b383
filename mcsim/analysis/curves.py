"""AUC, ROC curves and Pd, each with a 95% interval."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from mcsim.analysis.cell import Cell
from mcsim.analysis.estimate import Estimate
from mcsim.analysis.ranking import FEWEST_FALSE_ALARMS
from mcsim.analysis.study import Index, Study
from mcsim.arrays import Array
from mcsim.errors import InputError

_PER_DECADE = 10


def auc(ds: xr.Dataset, *, by: str | None = None) -> xr.Dataset:
    """The area under the ROC curve: `auc`, `auc_low`, `auc_high`, and what `limited_by` it."""
    study = Study(ds, by)
    return collect(study, lambda _, cell: first(fraction("auc", cell.auc())))


def roc(ds: xr.Dataset, pfa: ArrayLike | None = None, *, by: str | None = None) -> xr.Dataset:
    """`pd` and `threshold`, each with `_low` and `_high`, over `pfa`.

    By default `pfa` runs from 1 down to the lowest that the data support. Detectors that do not
    reach as far as the others have NaN there.
    """
    study = Study(ds, by)
    if pfa is not None:
        return _at(study, checked_pfa(pfa))
    score = study.ds["score"]
    trials = score.sizes.get("trial", 1) * (1 if by else score.sizes.get("draw", 1))
    grid = pfa_grid(min(FEWEST_FALSE_ALARMS / trials, study.scalar("min_pfa") or 1))
    curves = collect(study, lambda _, cell: _monotonic(operating(cell, grid)), pfa=grid)
    return curves.isel(pfa=curves["pd"].notnull().any(study.dims).values | (grid == 1))


def pd_at(ds: xr.Dataset, pfa: ArrayLike, *, by: str | None = None) -> xr.Dataset:
    """`pd` and `threshold`, each with `_low` and `_high`, at a false-alarm probability.

    The interval is that of the mean Pd. From ocean to ocean, 90% lie within `pd_p05` to `pd_p95`.
    """
    result = _at(Study(ds, by), checked_pfa(pfa))
    return result if np.ndim(pfa) else result.isel(pfa=0)


def analytic_roc(snr: ArrayLike, pfa: ArrayLike | None = None) -> xr.DataArray:
    """Pd = Φ(d - Φ⁻¹(1 - Pfa)) with d² = snr: the matched filter's ROC, eqs. 37-39."""
    grid = pfa_grid(1e-9) if pfa is None else checked_pfa(pfa)
    levels = np.atleast_1d(np.asarray(snr, float))
    if not np.all(levels >= 0):
        raise InputError(f"snr = {snr!r}: it is a power ratio, so it cannot be negative")
    pd = ndtr(np.sqrt(levels)[:, None] + ndtri(grid))
    result = xr.DataArray(pd, {"snr": levels, "pfa": grid}, name="pd")
    scalars = {"snr": np.ndim(snr) == 0, "pfa": pfa is not None and np.ndim(pfa) == 0}
    return result.isel({dim: 0 for dim, is_scalar in scalars.items() if is_scalar})


def pfa_grid(lowest: float) -> Array:
    """Even in log Pfa up to 0.1, then in steps of 0.01."""
    lowest = min(lowest, 1)
    powers = np.arange(np.ceil(np.log10(lowest) * _PER_DECADE - 1e-6), -_PER_DECADE)
    grid = np.concatenate([10 ** (powers / _PER_DECADE), np.arange(10, 101) / 100])
    grid = np.array([float(f"{value:.3g}") for value in grid])  # so that .sel(pfa=1e-5) finds it
    return grid[grid >= lowest * (1 - 1e-9)]


def checked_pfa(pfa: ArrayLike) -> Array:
    values = np.atleast_1d(np.asarray(pfa, float))
    if values.ndim > 1 or not values.size or not np.all((values > 0) & (values <= 1)):
        raise InputError(f"pfa = {pfa!r}: a false-alarm probability is above 0 and at most 1")
    return values


def collect(
    study: Study, measure: Callable[[Index, Cell], Mapping[str, Any]], **inner: Any
) -> xr.Dataset:
    """The Dataset of what `measure` finds in each cell."""
    rows = list(study.map(measure).values())
    stacked = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    shaped = {name: v.reshape(study.shape + v.shape[1:]) for name, v in stacked.items()}
    return study.dataset(shaped, **inner)


def fraction(name: str, estimate: Estimate) -> dict[str, Array]:
    return bounded(name, estimate.value, *estimate.fraction_bounds()) | {
        "limited_by": estimate.limited_by
    }


def bounded(name: str, value: Any, low: Any, high: Any) -> dict[str, Any]:
    return {name: value, f"{name}_low": low, f"{name}_high": high}


def first(columns: Mapping[str, Array]) -> dict[str, Any]:
    return {name: values[0] for name, values in columns.items()}


def operating(cell: Cell, pfa: Array) -> dict[str, Array]:
    pd, threshold = cell.operate(pfa)
    oceans = np.sort(pd.by_cluster[:, pd.shares.any(axis=1)] if pd.shares.any() else pd.by_cluster)
    outer = round(0.05 * (oceans.shape[1] - 1))
    spread = {"pd_p05": oceans[:, outer], "pd_p95": oceans[:, -1 - outer]}
    return fraction("pd", pd) | spread | bounded("threshold", *threshold)


def unsupported(study: Study, index: Index, cell: Cell, pfa: float) -> str | None:
    """Why the cell has no answer at `pfa`, and what to set."""
    if pfa >= cell.lowest_pfa * (1 - 1e-9) or np.isinf(cell.lowest_pfa):
        return None
    label = study.spread("detector", "the detector")[index]
    trials = cell.values.shape[2] * cell.lowest_pfa / pfa
    if cell.min_pfa:
        fix = f"Run it into a new store with min_pfa = {pfa:.2g}."
    elif (
        cell.lowest_pfa * cell.independent < 1.001 * FEWEST_FALSE_ALARMS
        or cell.independent < FEWEST_FALSE_ALARMS
    ):
        longer = FEWEST_FALSE_ALARMS / pfa / cell.independent
        fix = (
            f"The recorded noise holds only {cell.independent:,.0f} independent trials: use a "
            f"recording at least {longer:,.1f} times as long."
        )
    else:
        trials = max(trials, FEWEST_FALSE_ALARMS / pfa / cell.values.shape[1])
        fix = f"Run it again with trials = {float(f'{trials * 1.05:.2g}'):.0f} or more"
        fix += f", or (for a call in Gaussian noise) with min_pfa = {min(pfa, 0.01):.2g}."
    return f"the data support Pfa down to {cell.lowest_pfa:.2g} for {label}, not {pfa:.2g}. {fix}"


def require(study: Study, index: Index, cell: Cell, pfa: float) -> None:
    if reason := unsupported(study, index, cell, pfa):
        raise InputError(reason)


def pd_estimates(study: Study, pfa: float) -> dict[Index, Estimate]:
    def measure(index: Index, cell: Cell) -> Estimate:
        require(study, index, cell, pfa)
        return cell.operate(np.array([pfa])).pd

    return study.map(measure)


def _at(study: Study, pfa: Array) -> xr.Dataset:
    def measure(index: Index, cell: Cell) -> dict[str, Array]:
        require(study, index, cell, pfa.min())
        return operating(cell, pfa)

    return collect(study, measure, pfa=pfa)


def _monotonic(curve: dict[str, Array]) -> dict[str, Array]:
    """Where the tail takes over from the trials, their errors could make the curve step back."""
    for name, order in (("pd", np.fmin), ("threshold", np.fmax)):
        values = curve[name]
        curve[name] = np.where(np.isnan(values), np.nan, order.accumulate(values[::-1])[::-1])
    curve["pd_low"] = np.minimum(curve["pd_low"], curve["pd"])
    curve["threshold_high"] = np.maximum(curve["threshold_high"], curve["threshold"])
    return curve
