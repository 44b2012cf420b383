"""Which scenario a store belongs to.

Plans are numbered files that are created once and never changed. The highest is in force. Runs of
one plan work side by side; an extension adds a plan, and runs of the old one stop when they see it.
"""

import json
import platform
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from mcsim.errors import InputError, RunError
from mcsim.scenario.tables import Table
from mcsim.store.location import Location

FORMAT_VERSION = 1
ROOT = "zarr.json"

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

    @property
    def has_callable(self) -> bool:
        """A detector given as a callable lives in no file, so the plan cannot bring it back."""
        return any(name.startswith("<") for name in self.inputs)

    @property
    def key(self) -> str:
        return _key(self.number)

    def encode(self) -> bytes:
        return json.dumps({"format_version": FORMAT_VERSION, **vars(self)}, indent=1).encode()

    def check_in_force(self, location: Location) -> None:
        if location.get(self.key) != self.encode():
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


def _check_format(location: Location, fields: dict[str, Any]) -> None:
    found = fields.get("format_version", FORMAT_VERSION)
    if found != FORMAT_VERSION:
        raise InputError(
            f"{location} has store format version {found}, and this mcsim knows only version "
            f"{FORMAT_VERSION}. Upgrade mcsim to open it."
        )


def _key(number: int) -> str:
    return f"run/plan-{number}.json"
