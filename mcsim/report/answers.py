"""Which tables answer a store's question."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from mcsim.analysis import required_snr, summary
from mcsim.analysis.ranges import has_ranges, range_table
from mcsim.analysis.table import as_table
from mcsim.errors import InputError
from mcsim.report import text

_SNRS_WORTH_INTERPOLATING = 3
_USUAL_PD = 0.9


class Answers:
    """Unless levels are asked for, ranges and SNRs are given at the lowest Pfa that all reach."""

    def __init__(
        self, ds: xr.Dataset, pfa: ArrayLike = (), per_hour: ArrayLike = (), pd: float | None = None
    ) -> None:
        self._ds, self._pd = ds, pd
        self._pfa, self._per_hour = np.ravel(pfa).tolist(), np.ravel(per_hour).tolist()

    @cached_property
    def detection(self) -> pd.DataFrame:
        return summary(self._ds, self._pfa, self._per_hour)

    @cached_property
    def levels(self) -> Sequence[float]:
        """Those that every row has a Pd for; there may be none."""
        table = self.detection
        cells = self._ds["score"].isel(hypothesis=0, draw=0, trial=0, missing_dims="ignore").size
        count = len(table) // cells
        # A rate per hour is another Pfa in each window; the lowest keeps to the rate in all.
        rows = [table[level::count] for level in range(count)]
        whole = [float(own["pfa"].min()) for own in rows if own["pd"].notna().all()]
        return whole if self._pfa or self._per_hour else whole[-1:]

    def table(self, name: str) -> pd.DataFrame:
        """The "detection", "range" or "snr" table."""
        if name == "detection":
            return self.detection
        return pd.concat([self._at(name, pfa) for pfa in self._asked], ignore_index=True)

    def texts(self, only: str | None = None) -> list[text.TextTable]:
        """The headline first."""
        if only == "range":
            return [text.range_table(self._at(only, pfa)) for pfa in self._asked]
        if only == "snr":
            return [text.snr_table(self._at(only, pfa)) for pfa in self._asked]
        tables = [text.detection_table(self._ds, self.detection, bool(self._per_hour))]
        if only:
            return tables
        if has_ranges(self._ds) and self.levels and max(self.levels) < 0.5:
            tables = self.texts("range") + tables
        if self._pd:
            tables += self.texts("snr")
        elif max(self._ds.sizes.get(d, 0) for d in ("snr", "snr_db")) >= _SNRS_WORTH_INTERPOLATING:
            with suppress(InputError):
                tables += self.texts("snr")
        return tables

    @property
    def _asked(self) -> Sequence[float]:
        """Where no level is supported, one that the analysis will refuse with its advice."""
        return self.levels or [float(self.detection["pfa"].max())]

    def _at(self, name: str, pfa: float) -> pd.DataFrame:
        if name == "range":
            return as_table(range_table(self._ds, pfa)).assign(pfa=pfa)
        wanted = self._pd or _USUAL_PD
        return as_table(required_snr(self._ds, wanted, pfa)).assign(pd=wanted, pfa=pfa)
