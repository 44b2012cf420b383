"""The paired difference between two detectors."""

from typing import Any

import numpy as np
import xarray as xr

from mcsim.analysis.curves import bounded, checked_pfa, first, pd_estimates
from mcsim.analysis.estimate import Estimate
from mcsim.analysis.study import Study
from mcsim.errors import InputError, suggest


def compare(
    ds: xr.Dataset,
    a: Any,
    b: Any,
    pfa: float | None = None,
    *,
    along: str = "detector",
    by: str | None = None,
) -> xr.Dataset:
    """`difference`, with `_low` and `_high`: a's AUC minus b's, or with `pfa` a's Pd minus b's.

    Both scored the same trials, so the interval is narrower than their own two suggest. With
    `along`, a and b are values of another dimension, such as two receiver depths.
    """
    labels = ds[along].values.tolist() if along in ds.dims else []
    for label in (a, b):
        if label not in labels:
            raise InputError(
                f"the Dataset has no {along} {label!r}. {suggest(str(label), map(str, labels))}"
            )
    level = None if pfa is None else float(checked_pfa(pfa)[0])
    estimates = []
    for label in (a, b):
        study = Study(ds.sel({along: label}), by)
        found = pd_estimates(study, level) if level else study.map(lambda _, cell: cell.auc())
        estimates.append(found.values())
    differences = [Estimate.combine(pair, (1, -1)) for pair in zip(*estimates, strict=True)]
    rows = [first(bounded("difference", d.value, *np.clip(d.bounds(), -1, 1))) for d in differences]
    columns = {name: np.reshape([row[name] for row in rows], study.shape) for name in rows[0]}
    result = study.dataset(columns)
    result = result.drop_vars([name for name in result.coords if along in ds[name].dims])
    return result.assign_attrs(of=f"{'AUC' if pfa is None else f'Pd at Pfa {pfa:g}'}, {a} - {b}")
