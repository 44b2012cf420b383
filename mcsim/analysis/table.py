"""The answer as one table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from mcsim.analysis.cell import Cell
from mcsim.analysis.curves import checked_pfa, collect, first, fraction, operating, unsupported
from mcsim.analysis.study import Index, Study
from mcsim.errors import InputError

_USUAL_PFA = (1e-2, 1e-3)
_FALSE_ALARMS_WORTH_SHOWING = 10


def summary(
    ds: xr.Dataset, pfa: float | Sequence[float] = (), per_hour: float | Sequence[float] = ()
) -> pd.DataFrame:
    """AUC, Pd and threshold, with intervals: a row for each cell and false-alarm level.

    `per_hour` gives false alarms per hour, at one decision per window or frame, back to back. By
    default Pd is given at Pfa 0.01, 0.001 and `min_pfa`, as far as the data reach. Where they do
    not, the row has NaN and attrs["notes"] says what to set.
    """
    study = Study(ds)
    rates = np.atleast_1d(np.asarray(per_hour, float))
    levels = checked_pfa(pfa) if np.size(pfa) else np.empty(0)  # type: ignore[arg-type]
    asked = len(levels) or len(rates)
    if not asked:
        trials = ds["score"].sizes.get("draw", 1) * ds["score"].sizes.get("trial", 1)
        lowest = study.scalar("min_pfa") or _FALSE_ALARMS_WORTH_SHOWING / trials
        usual = [level for level in _USUAL_PFA if level >= lowest]
        levels = np.unique([0.1, *usual, study.scalar("min_pfa") or 0.1])[::-1]
    decisions = 3600 / study.spread("decision_interval", np.nan)
    if not np.all((rates > 0) & (rates <= decisions.min())):
        raise InputError(
            f"per_hour = {rates.tolist()}: must be above 0 and at most the {decisions.min():,.0f} "
            "decisions made in an hour"
        )
    reasons: dict[tuple[Index, int], str] = {}

    def measure(index: Index, cell: Cell) -> dict[str, Any]:
        own = np.concatenate([levels, rates / decisions[index]])
        for level, value in enumerate(own):
            if reason := unsupported(study, index, cell, value):
                reasons[index, level] = reason
        area, points = first(fraction("auc", cell.auc())), operating(cell, own)
        area["auc_limited_by"], points["pd_limited_by"] = (
            area.pop("limited_by"),
            points.pop("limited_by"),
        )
        rate = {
            "false_alarms_per_hour": own * decisions[index],
            "decisions_per_hour": decisions[index],
        }
        return area | {"pfa": own} | rate | points

    result = collect(study, measure, _level=np.arange(len(levels) + len(rates)))
    notes = {level: reasons[index, level] for index, level in sorted(reasons, reverse=True)}
    answered = result["pd"].notnull().any(study.dims).values
    if asked and (refused := [notes[level] for level in notes if not answered[level]]):
        raise InputError(refused[0])
    if not asked:  # Pfa 0.1 stands in only where the data reach no further
        shown = (
            answered & ((levels < 0.1) | ~answered[1:].any()) if answered.any() else levels == 0.1
        )
        result = result.isel(_level=shown)
        notes = {level: note for level, note in notes.items() if shown[level]}
    if "transmission_loss" in ds and study.physical:
        loss = ds["transmission_loss"].compute()
        loss = loss if "draw" in loss.dims else loss.expand_dims("draw")
        for name, quantile in (("", 0.5), ("_p05", 0.05), ("_p95", 0.95)):
            result[f"transmission_loss{name}"] = loss.variable.quantile(
                quantile, "draw", method="nearest"
            )
    if "engine" in ds:
        engine = ds["engine"].variable.compute().astype(object)
        result = result.drop_vars("engine", errors="ignore").assign(engine=engine)
    table = as_table(result, (*study.dims, "_level")).drop(columns="_level")
    table.attrs["notes"] = list(notes.values())
    return table


def as_table(result: xr.Dataset, dims: Sequence[str] | None = None) -> pd.DataFrame:
    """A row for each combination of the dimensions, which are its first columns."""
    order = list(dims or next(iter(result.data_vars.values())).dims)
    flat = result.reset_coords(drop=True)
    table = (
        flat.to_dataframe(order).reset_index() if order else flat.expand_dims("_").to_dataframe()
    )
    table = table.reset_index(drop=True)
    return table.assign(partial=True) if result.attrs.get("partial") else table
