"""Progress on stderr: a bar in a terminal or notebook, a line now and then in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich import progress
from rich.console import Console

_LOG_INTERVAL_SECONDS = 30


class Progress:
    def __init__(self, show: bool | None) -> None:
        """By default it shows only where someone is watching."""
        self._console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
        watched = self._console.is_terminal or self._console.is_jupyter
        self._show = watched if show is None else show
        self._logging = self._show and not watched

    def note(self, message: str) -> None:
        if self._show:
            self.say(message)

    def say(self, message: str) -> None:
        self._console.print(message)

    @contextmanager
    def stage(self, title: str, total: float) -> Iterator[Callable[[float], None]]:
        """Yields a function that adds to the work done."""
        bar = progress.Progress(
            progress.TextColumn(f"{title:<10}"),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("left"),
            console=self._console,
            disable=not self._show or not total,
            refresh_per_second=4,
            speed_estimate_period=120,
            redirect_stdout=False,
        )
        task, logged = bar.add_task(title, total=total), time.monotonic()

        def advance(amount: float) -> None:
            nonlocal logged
            bar.advance(task, amount)
            if self._logging and time.monotonic() - logged > _LOG_INTERVAL_SECONDS:
                state, logged = bar.tasks[0], time.monotonic()
                left = timedelta(seconds=state.time_remaining or 0)
                self.say(f"{title}: {state.percentage:.0f}%, {left} left")

        if bar.disable:
            yield lambda amount: None
            return
        with bar:
            bar.advance(task, 0)  # the rate counts from now, not from the first result
            yield advance
            bar.update(task, completed=total)
