"""How large a run is, and whether it is within the limits. Nothing here runs a solver."""

import math
from dataclasses import dataclass
from pathlib import Path

from rich.filesize import decimal

from mcsim.errors import InputError
from mcsim.ocean import Member
from mcsim.scenario import Scenario, Setting, Survey
from mcsim.simulation.reception import Window
from mcsim.simulation.tail import CHAINS, STEPS
from mcsim.simulation.workload import (
    guess_length,
    memory,
    seconds_per_tail_run,
    seconds_per_trial,
    tail_runs_of,
)
from mcsim.store.layout import Layout
from mcsim.store.location import Location

MAX_SCORES = 10**11
MAX_BLOCKS = 10**6
MAX_TASK_BYTES = 8e9
_RUNS_PER_CHECK = 8


@dataclass(frozen=True)
class Size:
    """Estimates, made with a guess at the window's length."""

    scores: int
    propagation_runs: int
    blocks: int
    disk_bytes: int
    """At the peak, which includes the oceans kept until the store is finished."""
    cpu_seconds: float
    slow_seconds: float
    """The same, if rays prove wrong and the full wave must take over."""

    def __str__(self) -> str:
        return f"{self.scores:,} scores, {decimal(self.disk_bytes)}"


def oceans_of(survey: Survey) -> list[Member]:
    """The oceans that set the window: the mean one and each distinct true one."""
    truths = (survey.truth(draw) for draw in range(survey.site.ocean.draws))
    return [Member(survey.seed, "mean"), *dict.fromkeys(truths)]


def measure(scenario: Scenario) -> Size:
    """Refuses a sweep that is past the limits."""
    first, scores = scenario.first, math.prod(scenario.sizes.values())
    if scores > MAX_SCORES:
        raise InputError(
            f"the sweep is too large: {scores:,} scores ({decimal(4 * scores)}), and the limit is "
            f"{MAX_SCORES:,}. For rare false alarms set min_pfa, not more trials."
        )
    pairs = [(point, guess_length(point)) for point in scenario.points]
    for pair in pairs:
        check_memory(*pair)
    layout = Layout.choose(scenario, list(first.detectors), [], [Window(0, n) for _, n in pairs])
    stored = {grid: 4 * math.prod(grid.counts) * math.prod(grid.chunks) for grid in layout.grids}
    heard = stored[layout.waveforms["truth"][0]] * len(layout.waveforms["truth"])

    runs, seconds, risk = 0, 0.0, 0.0
    for survey in scenario.surveys:
        ocean = survey.site.ocean
        bank = ocean.bank_size if "bank" in layout.waveforms else 0
        count = 1 + bank + (ocean.draws if ocean.truth == "fresh" else 0)
        cost = survey.site.cost(survey.emission)
        runs, seconds = runs + count, seconds + (count + _RUNS_PER_CHECK) * cost
        risk += (count + 1) * (survey.site.engine.worst_cost(survey.site, survey.emission) - cost)
    noise_share = 1 / min(math.prod(layout.blocking.points), 8)
    trials = first.ocean.draws * layout.score.counts[-1] * layout.blocking.trials
    for point, length in pairs:
        noise, rest = seconds_per_trial(point, length)
        seconds += trials * (noise * noise_share + rest)
        for detector in point.detectors.values():
            if count := tail_runs_of(detector, point):
                seconds += count * seconds_per_tail_run(detector, point, length)

    blocks = math.prod(layout.score.counts[1 if first.physical else 2 :])
    size = Size(
        scores, runs, blocks, sum(stored.values()) + round(1.2 * heard), seconds, seconds + risk
    )
    if blocks > MAX_BLOCKS:
        raise InputError(
            f"the sweep is too large: {size} in {blocks:,} blocks, and the limit is {MAX_BLOCKS:,} "
            "blocks. Split it into several stores."
        )
    if (each := heard // first.ocean.draws) > MAX_TASK_BYTES / 4:
        raise InputError(
            f"the sweep is too large: {size}, with {decimal(each)} of waveforms per ocean, and the "
            f"limit is {decimal(int(MAX_TASK_BYTES / 4))}. Use fewer sweep points."
        )
    return size


def check_memory(setting: Setting, length: int) -> None:
    needed = sum(memory(setting, length))
    if any(tail_runs_of(detector, setting) for detector in setting.detectors.values()):
        needed += 4 * length * CHAINS * (STEPS + 8)
    if needed > MAX_TASK_BYTES:
        raise InputError(
            f"trials of {length:,} samples need about {decimal(int(needed))} per core with these "
            f"detectors, and the limit is {decimal(int(MAX_TASK_BYTES))}. Lower sample_rate, or "
            "use a shorter call, a smaller ocean.bank or a longer hop."
        )


def check_disk(size: Size, location: Location) -> None:
    free = location.free_bytes()
    if size.disk_bytes > free:
        written = sum(Path(location.url, key).stat().st_size for key in location.keys())  # noqa: SIM118
        if size.disk_bytes - written > free:
            raise InputError(
                f"the sweep needs about {decimal(size.disk_bytes - written)} more ({size} in all), "
                f"but the disk that holds {location} has {decimal(int(free))} free"
            )
