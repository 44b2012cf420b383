"""A validated scenario: every point of its sweep, and the sites that serve them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from mcsim.ocean import Member
from mcsim.propagation import Emission, Site
from mcsim.scenario.setting import Setting
from mcsim.scenario.sweep import Axis
from mcsim.scenario.tables import Table


@dataclass(frozen=True, eq=False)
class Survey:
    """The sweep points that one propagation run per ocean serves."""

    site: Site
    emission: Emission
    seed: int

    def truth(self, draw: int) -> Member:
        return self.site.ocean.true_member(self.seed, draw)


@dataclass(frozen=True, eq=False, repr=False)
class Scenario:
    """What `mcsim.load` returns. Keys read as attributes, at the sweep's first point."""

    name: str
    written: Table
    """The scenario as given, without its sweep."""
    sweep: Table
    axes: tuple[Axis, ...]
    points: tuple[Setting, ...]
    """In row-major order of `axes`."""
    surveys: tuple[Survey, ...]
    places: tuple[tuple[int, int], ...]
    """For each point, its survey and its receiver there."""
    context: dict[str, Any]
    """The folder that paths count from, and the input files and functions read so far."""

    def __getattr__(self, key: str) -> Any:
        if key not in Setting.model_fields:
            raise AttributeError(f"a Scenario has no attribute {key!r}")
        return getattr(self.first, key)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name}: {size}" for name, size in self.sizes.items())
        return f"<Scenario {self.name} ({sizes})>"

    @property
    def first(self) -> Setting:
        return self.points[0]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis.labels) for axis in self.axes)

    @property
    def sizes(self) -> dict[str, int]:
        """The dimensions of `score`."""
        first = self.first
        return {
            "detector": len(first.detectors),
            **({first.snr_key: len(first.snr_values)} if first.snr_key else {}),
            **{axis.name: len(axis.labels) for axis in self.axes},
            "hypothesis": 2,
            "draw": first.ocean.draws,
            "trial": first.trials,
        }

    @cached_property
    def resolved(self) -> Table:
        """The scenario with its defaults written out. `mcsim.load` takes it back."""
        swept = {path for axis in self.axes for path in axis.paths}
        swept |= {path[:-1] for path in swept if path[-1] in ("kind", "engine")}
        if len({point.ocean.bank for point in self.points}) > 1:  # an engine's default differs
            swept.add(("ocean", "bank"))
        table = _fill(self.first.model_dump(mode="json", exclude_none=True), self.written, swept)
        return {**table, "sweep": self.sweep} if self.axes else table

    def for_workers(self) -> "Scenario":
        """Without the tables as written, which may hold callables that do not pickle."""
        axes = tuple(replace(axis, changes=()) for axis in self.axes)
        return replace(self, written={}, sweep={}, axes=axes, context={})

    @property
    def inputs(self) -> dict[str, dict[str, str]]:
        """The hash of each input file and function."""
        files, functions = self.context.get("files", {}), self.context.get("functions", {})
        return {
            **{name: {"sha256": f.sha256, "path": str(f.path)} for name, f in files.items()},
            **{function.name: {"sha256": function.sha256} for function in functions.values()},
        }


def _fill(complete: Table, written: Any, swept: set[tuple[str, ...]]) -> Table:
    """`complete`, but as `written` wherever the sweep changes it."""
    written = written if isinstance(written, dict) else {}
    table = {}
    for key, value in {**written, **complete}.items():
        below = {path[1:] for path in swept if path[0] == key}
        holds_table = isinstance(value, dict) and (key == "detectors" or "mean" not in value)
        if not below:
            if key in complete:
                table[key] = value
        elif () not in below and holds_table:
            table[key] = _fill(complete.get(key, {}), written.get(key), below)
        elif key in written:
            table[key] = written[key]
    return table
