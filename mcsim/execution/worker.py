"""What a worker needs before it runs a task: the right versions, and sight of the store."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distributed import get_worker

from mcsim.errors import InputError, RunError
from mcsim.execution.process import one_blas_thread, reuse_freed_memory
from mcsim.scenario import Scenario
from mcsim.store.location import Location
from mcsim.store.plan import Plan, versions

_admitted: set[str] = set()
_stopped: set[str] = set()


@dataclass(frozen=True)
class Ticket:
    """One attempt at a run, and the proof that a worker can serve it."""

    attempt: str
    location: Location
    versions: dict[str, str]

    @property
    def probe(self) -> str:
        return f"run/probe-{self.attempt}"


@dataclass(frozen=True)
class Assignment:
    """What every task of a run depends on. The scenario carries its input files."""

    ticket: Ticket
    scenario: Scenario
    plan: Plan

    @property
    def location(self) -> Location:
        return self.ticket.location

    def checkpoint(self) -> None:
        if self.ticket.attempt in _stopped:
            raise RunError("the run was stopped")

    def check_may_write(self) -> None:
        self.checkpoint()
        self.plan.check_in_force(self.location)


def stop_attempt(attempt: str) -> None:
    _stopped.add(attempt)


def installation() -> dict[str, str]:
    """mcsim is installed from a repository, so its version alone does not identify it."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    code = b"".join(path.read_bytes() for path in sources if path.parent.name != "scenarios")
    return versions() | {"mcsim source": hashlib.sha256(code).hexdigest()[:12]}


def objection(ticket: Ticket) -> str | None:
    """Why this process cannot work on the run, if there is a reason."""
    if ticket.attempt in _admitted:
        return None
    if difference := version_difference(installation(), ticket.versions):
        return difference
    try:
        if ticket.location.get(ticket.probe) is None:
            return (
                f"does not see the store at {ticket.location}. Put it on a filesystem that all "
                "workers share, at the same path, or at an s3:// URL."
            )
    except (InputError, RunError, OSError) as error:
        return f"cannot read the store: {error}"
    _admitted.add(ticket.attempt)
    return None


def version_difference(theirs: dict[str, str], ours: dict[str, str]) -> str | None:
    def significant(name: str, version: str) -> str:
        return version.rpartition(".")[0] if name == "python" else version

    differences = [
        f"{name} {theirs[name]} (the client has {ours[name]})"
        for name in ours
        if name in theirs and significant(name, theirs[name]) != significant(name, ours[name])
    ]
    return f"has {', '.join(differences)}. Install the same versions." if differences else None


def execute(task: tuple[Any, ...], assignment: Assignment, *shared: Any) -> Any:
    """The body of every Dask task: `task` is a function and its own arguments."""
    function: Callable[..., Any] = task[0]
    if reason := objection(assignment.ticket):
        raise RunError(f"worker {get_worker().name} at {get_worker().address} {reason}")
    assignment.checkpoint()
    reuse_freed_memory()
    with one_blas_thread():
        return function(assignment, *shared, *task[1:])
