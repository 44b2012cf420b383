"""Which tables answer a store's question."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

import pandas as pd
import xarray as xr

from mcsim.analysis import required_snr, summary
from mcsim.analysis.ranges import has_ranges, range_table
from mcsim.analysis.table import as_table
from mcsim.errors import InputError
from mcsim.report import text

_SNRS_WORTH_INTERPOLATING = 3


class Answers:
    """Ranges and required SNRs are given at the lowest Pfa that all detectors reach."""

    def __init__(
        self,
        ds: xr.Dataset,
        pfa: Sequence[float] = (),
        per_hour: Sequence[float] = (),
        pd_wanted: float | None = None,
    ) -> None:
        self._ds, self._pfa, self._per_hour, self._pd = ds, pfa, per_hour, pd_wanted

    @cached_property
    def detection(self) -> pd.DataFrame:
        return summary(self._ds, self._pfa, self._per_hour)

    @cached_property
    def pfa(self) -> float | None:
        """None if there is no level that every row has a Pd for."""
        answered = self.detection.groupby("pfa")["pd"].count()
        cells = self._ds["score"].isel(hypothesis=0, draw=0, trial=0, missing_dims="ignore").size
        whole = answered[answered >= cells]
        return float(whole.index.min()) if len(whole) else None

    @cached_property
    def ranges(self) -> pd.DataFrame:
        return as_table(range_table(self._ds, self._level))

    @cached_property
    def snr(self) -> pd.DataFrame:
        return as_table(required_snr(self._ds, self._pd or 0.9, self._level))

    def texts(self) -> list[text.TextTable]:
        """The headline first."""
        tables = [text.detection_table(self._ds, self.detection, bool(self._per_hour))]
        snrs = max(self._ds.sizes.get(dim, 0) for dim in ("snr", "snr_db"))
        if has_ranges(self._ds) and (self.pfa or self._per_hour):
            tables.insert(0, self.text_of("range"))
        if self._pd:
            tables.append(self.text_of("snr"))
        elif snrs >= _SNRS_WORTH_INTERPOLATING:
            with suppress(InputError):
                tables.append(self.text_of("snr"))
        return tables

    def text_of(self, table: str) -> text.TextTable:
        if table == "range":
            return text.range_table(self.ranges, self._level)
        if table == "snr":
            return text.snr_table(self.snr, self._pd or 0.9, self._level)
        return text.detection_table(self._ds, self.detection, bool(self._per_hour))

    @property
    def _level(self) -> float:
        if self._per_hour:  # windows differ along a sweep; the shortest makes the most decisions
            return min(self._per_hour) * float(self._ds["decision_interval"].min()) / 3600
        return min(self._pfa) if self._pfa else self.pfa or 1e-3
