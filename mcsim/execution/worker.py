"""What a worker needs before it runs a task: the right versions, the store, one BLAS thread."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Lock
from typing import Any

from distributed import get_worker
from threadpoolctl import threadpool_limits

from mcsim.errors import InputError, RunError
from mcsim.scenario import Scenario
from mcsim.store.location import Location
from mcsim.store.plan import Plan, versions

_admitted: set[str] = set()
stopped: set[str] = set()
"""Attempts whose client has given up. Threads of the client's own process see it and stop."""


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
        if self.ticket.attempt in stopped:
            raise RunError("the run was stopped")

    def check_may_write(self) -> None:
        self.checkpoint()
        self.plan.check_in_force(self.location)


def objection(ticket: Ticket) -> str | None:
    """Why this process cannot work on the run, if there is a reason."""
    if ticket.attempt in _admitted:
        return None
    if difference := version_difference(versions(), ticket.versions):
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
    with _ONE_THREAD.held():
        return function(assignment, *shared, *task[1:])


class _OneBlasThread:
    """Matrix products change their last bits with the thread count. The limit is process-wide,
    so it holds from the first task's start to the last one's end."""

    def __init__(self) -> None:
        self._lock, self._users = Lock(), 0

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._limits = threadpool_limits(1)
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limits.restore_original_limits()


_ONE_THREAD = _OneBlasThread()
