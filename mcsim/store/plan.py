"""Which scenario a store belongs to.

Plans are numbered files that are created once and never changed. The highest is in force. Runs of
one plan work side by side; an extension adds a plan, and runs of the old one stop when they see it.
"""

import json
import platform
import re
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from mcsim.errors import InputError, RunError
from mcsim.scenario import Scenario
from mcsim.scenario.messages import spell
from mcsim.scenario.tables import Table, flatten
from mcsim.store.location import TEMPORARY_SUFFIX, Location

FORMAT_VERSION = 1
ROOT = "zarr.json"
PER_DETECTOR = ("score", "detection_index", "tail_threshold")

_PACKAGES = ("mcsim", "numpy", "scipy", "numba", "pelagic", "pydantic", "dask", "distributed")


def versions() -> dict[str, str]:
    """What the numbers depend on, and what must match between client and workers."""
    loaded = {name: import_module(name).__version__ for name in _PACKAGES}
    return {"python": platform.python_version(), **loaded}


@dataclass(frozen=True)
class Plan:
    number: int
    name: str
    scenario: Table
    """Resolved, with its detectors in the store's order."""
    inputs: dict[str, dict[str, str]]
    folder: str | None
    """Where the inputs' paths count from."""
    versions: dict[str, str]

    @property
    def labels(self) -> list[str]:
        return list(self.scenario["detectors"])

    def encode(self) -> bytes:
        return json.dumps({"format_version": FORMAT_VERSION, **vars(self)}, indent=1).encode()

    def check_in_force(self, location: Location) -> None:
        if location.get(_key(self.number)) != self.encode():
            raise RunError(f"{location} was removed or replaced while this run was writing to it")
        if location.get(_key(self.number + 1)) is not None:
            raise RunError(f"another run has extended {location} and taken it over")


def read_json(location: Location, key: str) -> Any:
    """None if it is absent or damaged."""
    try:
        return json.loads(location.get(key) or "null")
    except ValueError:
        return None


def read_plan(location: Location, number: int | None = None) -> Plan | None:
    """The plan in force, or that of this number."""
    root = read_json(location, ROOT)
    attributes = root.get("attributes", {}) if isinstance(root, dict) else {}
    if "scenario" in attributes:
        _check_format(location, attributes)
    if number is None:
        number = 0
        while location.get(_key(number + 1)) is not None:
            number += 1
    if not number:
        return None
    fields = read_json(location, _key(number))
    if fields is None:
        raise RunError(f"{location}/{_key(number)} is damaged, so the store cannot be resumed")
    _check_format(location, fields)
    return Plan(**{name: fields[name] for name in Plan.__dataclass_fields__})


def published_number(location: Location) -> int | None:
    """The plan whose results xarray sees."""
    return (read_json(location, ROOT) or {}).get("attributes", {}).get("plan")


def propose(scenario: Scenario, location: Location) -> tuple[Plan, Plan | None]:
    """The plan for this run, and the one in force. Refuses any other store; writes nothing."""
    table = json.loads(json.dumps(scenario.resolved, default=str))
    folder = str(scenario.context["folder"]) if scenario.inputs else None
    latest = read_plan(location)
    if latest is None:
        if any(not re.fullmatch(rf"run/.*\{TEMPORARY_SUFFIX}", key) for key in location.keys()):  # noqa: SIM118
            if read_plan(location):  # a twin of this run has just begun
                return propose(scenario, location)
            raise InputError(f"{location} exists and is not an mcsim store. Choose another place.")
        return Plan(1, scenario.name, table, scenario.inputs, folder, versions()), None
    # An extension that was never finished binds nobody.
    published = published_number(location)
    binding = (published and read_plan(location, published)) or latest
    if differences := _differences(binding, table, scenario.inputs):
        raise InputError(
            f"{location} holds another scenario, which differs in:\n  "
            + "\n  ".join(differences)
            + "\nOnly more trials, more detectors or a first min_pfa extend a store. Choose "
            "another place with --out, or delete this one."
        )
    unchanged = not _differences(latest, table, scenario.inputs)
    if unchanged and table == latest.scenario:
        return latest, latest
    detectors = table["detectors"]
    table["detectors"] = (latest if unchanged else binding).scenario["detectors"] | detectors
    used = {
        name: ", ".join(dict.fromkeys([*latest.versions.get(name, now).split(", "), now]))
        for name, now in versions().items()
    }
    return Plan(latest.number + 1, scenario.name, table, scenario.inputs, folder, used), latest


def adopt(plan: Plan, latest: Plan | None, location: Location) -> bool:
    """Put a proposed plan in force. False if another run's came first."""
    if plan is latest:
        return True
    # Before, in case this process dies; after, in case the old run was still writing.
    _discard_abandoned(plan, latest, location)
    location.put(_key(plan.number), plan.encode(), replace=False)
    if location.get(_key(plan.number)) != plan.encode():
        return False
    _discard_abandoned(plan, latest, location)
    return True


def _discard_abandoned(plan: Plan, latest: Plan | None, location: Location) -> None:
    """Remove what an unfinished extension wrote that means something else under this plan."""
    if latest is None or not _differences(latest, plan.scenario, plan.inputs):
        return
    published = read_plan(location, published_number(location) or 0)
    assert published is not None
    if "min_pfa" not in published.scenario:
        location.delete("tail_threshold")
    for name in PER_DETECTOR:
        for key in list(location.keys(name)):
            match = re.match(rf"{name}/c\.(\d+)\.", key)
            if match and int(match[1]) >= len(published.labels):
                location.delete(key)


def _differences(old: Plan, table: Table, inputs: dict[str, dict[str, str]]) -> list[str]:
    """The changes that are no extension."""
    before, after = dict(flatten(old.scenario)), dict(flatten(table))
    lines = []
    for path in before | after:
        was, now = before.get(path), after.get(path)
        extends = (
            (path == ("trials",) and after[path] > before[path])
            or (path == ("min_pfa",) and was is None)
            or (path[0] == "detectors" and path[1] not in old.labels)
        )
        if path[0] == "detectors" and path[1] not in table["detectors"]:
            lines.append(f"detectors.{path[1]}: in the store, but not in this scenario")
        elif was != now and not extends:
            was, now = ("nothing" if value is None else spell(value) for value in (was, now))
            lines.append(f"{'.'.join(path)}: {was} in the store, {now} now")
    orders = [[path for path in keys if path[0] == "sweep"] for keys in (before, after)]
    if not lines and _first_two(orders[0]) != _first_two(orders[1]):
        lines.append("sweep: the order of its entries")
    for name in old.inputs.keys() & inputs.keys():
        if old.inputs[name]["sha256"] != inputs[name]["sha256"]:
            users = [".".join(path) for path, value in after.items() if name in str(value)]
            lines.append(f"{', '.join(users) or 'an input'}: {name} has been edited")
    return list(dict.fromkeys(lines))


def _first_two(paths: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """The dimensions and their named cases, in order."""
    return list(dict.fromkeys(path[1:3] for path in paths))


def _check_format(location: Location, fields: dict[str, Any]) -> None:
    found = fields.get("format_version", FORMAT_VERSION)
    if found != FORMAT_VERSION:
        raise InputError(
            f"{location} has store format version {found}, and this mcsim knows only version "
            f"{FORMAT_VERSION}. Upgrade mcsim to open it."
        )


def _key(number: int) -> str:
    return f"run/plan-{number}.json"
