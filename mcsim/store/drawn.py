"""The values drawn for each ocean, over only the sweep dimensions that they depend on."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from mcsim.arrays import Array
from mcsim.ocean import Member, Uncertain
from mcsim.scenario import Scenario, Survey
from mcsim.scenario.messages import declaration
from mcsim.scenario.setting import Setting
from mcsim.scenario.sweep import varying_axes
from mcsim.sources import Source


def drawn_values(scenario: Scenario) -> xr.Dataset:
    """Every drawn value. Where a sweep point does not draw it, it is NaN."""
    draws = range(scenario.first.ocean.draws)
    profiles = [
        s.site.profile_depths for s in scenario.surveys if s.site.profile_depths is not None
    ]
    depth = np.unique(np.concatenate(profiles)) if profiles else None

    def of_site(survey: Survey, member: Member) -> dict[str, Any]:
        values = survey.site.drawn(member)
        if (own := survey.site.profile_depths) is not None and depth is not None:
            values["ocean.sound_speed"] = np.interp(
                depth, own, values["ocean.sound_speed"], np.nan, np.nan
            )
        return values

    tables: list[dict[str, Array]] = [{} for _ in scenario.points]
    stacked: dict[Hashable, dict[str, Array]] = {}
    for table, point, (number, _) in zip(tables, scenario.points, scenario.places, strict=True):
        survey, source, receiver = scenario.surveys[number], point.source, point.receiver
        drawers: dict[Hashable, Callable[[Member], dict[str, Any]]] = {
            "site": partial(of_site, survey)
        }
        if receiver is not None and receiver.drawn(survey.truth(0)):
            drawers[receiver] = receiver.drawn
        if isinstance(source.level, Uncertain):
            drawers[source.level] = partial(_level, source)
        for key, drawer in drawers.items():
            if (number, key) not in stacked:
                rows = [drawer(survey.truth(draw)) for draw in draws]
                stacked[number, key] = {k: np.array([row[k] for row in rows]) for k in rows[0]}
            table |= stacked[number, key]

    ds = xr.Dataset(coords={} if depth is None else {"depth": depth})
    for key, example in {key: values for table in tables for key, values in table.items()}.items():
        absent = np.full(example.shape, np.nan)
        values = [table.get(key, absent) for table in tables]
        digests = {
            id(value): hash(value.tobytes()) for value in {id(v): v for v in values}.values()
        }
        name = "drawn_" + key.replace(".", "_")
        inner = ("draw", "depth" if key == "ocean.sound_speed" else f"{name}_index")[: example.ndim]
        ds[name] = by_point(scenario, [digests[id(v)] for v in values], values.__getitem__, inner)
        units = declaration(Setting, tuple(key.split(".")))[1]
        ds[name].attrs = {"units": units or "1", "long_name": f"{key} in each true ocean"}
    return ds


def _level(source: Source, member: Member) -> dict[str, Any]:
    return {"source.level": source.drawn_level(member)}


def by_point(
    scenario: Scenario,
    keys: Sequence[Hashable],
    value: Callable[[int], Any],
    inner: tuple[str, ...],
) -> xr.Variable:
    """value(point), over only those sweep dimensions along which `keys` differ."""
    axes = varying_axes(keys, scenario.shape)
    numbers = np.arange(len(keys)).reshape(scenario.shape)
    numbers = numbers[tuple(slice(None) if axis in axes else 0 for axis in range(numbers.ndim))]
    values = np.array([value(int(number)) for number in numbers.flat])
    dims = (*(scenario.axes[axis].name for axis in axes), *inner)
    return xr.Variable(dims, values.reshape(numbers.shape + values.shape[1:]))
