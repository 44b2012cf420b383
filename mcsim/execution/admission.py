"""Checking each worker, whenever it joins."""

import time
from typing import Any

from distributed import Client
from distributed.comm import CommClosedError

from mcsim.errors import RunError
from mcsim.execution.worker import Ticket, objection, version_difference

_INTERVAL_SECONDS = 2


class Doorman:
    """Tasks make the same checks, but a worker with another Python, or without mcsim, would fail
    before it came to them."""

    def __init__(self, client: Client, ticket: Ticket) -> None:
        self._client, self._ticket = client, ticket
        self._admitted: set[str] = set()
        self._checked_at = 0.0
        self.threads = 0

    def check_now_and_then(self) -> None:
        if time.monotonic() - self._checked_at > _INTERVAL_SECONDS:
            self.check_newcomers()

    def check_newcomers(self) -> None:
        try:
            if self._client.status != "running":
                raise CommClosedError
            threads = self._client.nthreads()
            if newcomers := sorted(threads.keys() - self._admitted):
                self._check(newcomers)
        except OSError:
            raise RunError("the connection to the Dask scheduler was lost") from None
        self.threads, self._checked_at = sum(threads.values()), time.monotonic()

    def _check(self, workers: list[str]) -> None:
        # Dask's own message first: it involves no pickle, which another Python could not read.
        reports = self._ask(workers, {"op": "versions"})
        for worker, report in reports.items():
            theirs = {name: str(v) for name, v in report.get("packages", {}).items() if v}
            theirs["python"] = ".".join(theirs.get("python", "").split(".")[:3])
            if "packages" in report:
                self._refuse(worker, version_difference(theirs, self._ticket.versions))
        answers = (
            self._client.run(objection, self._ticket, workers=list(reports), on_error="return")
            if reports
            else {}
        )
        for worker, answer in answers.items():
            if isinstance(answer, OSError):  # it has died since, which Dask deals with
                continue
            if isinstance(answer, BaseException):
                answer = f"cannot run mcsim ({answer!r}). Install it there, as on the client."
            self._refuse(worker, answer)
            self._admitted.add(worker)

    def _ask(self, workers: list[str], message: dict[str, str]) -> dict[str, Any]:
        broadcast = self._client.scheduler.broadcast
        return self._client.sync(broadcast, msg=message, workers=workers, on_error="ignore")

    def _refuse(self, worker: str, reason: str | None) -> None:
        if reason:
            known = self._client.scheduler_info(n_workers=-1)["workers"].get(worker, {})
            raise RunError(f"worker {known.get('name', '')} at {worker} {reason}")
