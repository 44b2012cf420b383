"""Pd along one dimension, from which the required SNR and the detection range are read."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from mcsim.analysis.curves import checked_pfa, pd_estimates
from mcsim.analysis.estimate import Estimate
from mcsim.analysis.study import Index, Study


class Profiles:
    """For each combination of the other dimensions, Pd at the rising values of `dim`."""

    def __init__(self, ds: xr.Dataset, dim: str, pfa: float, by: str | None) -> None:
        self._study, self._dim = Study(ds, by), dim
        self.pfa = float(checked_pfa(pfa)[0])
        found = pd_estimates(self._study, self.pfa)
        axis, order = self._study.dims.index(dim), np.argsort(ds[dim].values)
        self.positions = ds[dim].values[order].astype(float)
        self.dims = tuple(name for name in self._study.dims if name != dim)
        self._shape = self._study.shape[:axis] + self._study.shape[axis + 1 :]
        self.curves: dict[Index, Sequence[Estimate]] = {
            rest: [found[(*rest[:axis], i, *rest[axis:])] for i in order]
            for rest in np.ndindex(self._shape)
        }

    def dataset(self, row: Callable[[Index], Mapping[str, Any]]) -> xr.Dataset:
        rows = [row(index) for index in self.curves]
        result = self._study.dataset({}).drop_dims(self._dim).assign_coords(pfa=self.pfa)
        columns = {name: np.reshape([r[name] for r in rows], self._shape) for name in rows[0]}
        return result.assign({name: (self.dims, values) for name, values in columns.items()})
