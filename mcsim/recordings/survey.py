"""Events in one recording or in many."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mcsim.arrays import Array
from mcsim.errors import InputError
from mcsim.recordings.events import EVENT, find_events
from mcsim.recordings.grading import Grade, figures, grade, within
from mcsim.recordings.inputs import (
    Audio,
    DetectorChoice,
    Scanner,
    choose_detector,
    is_path,
    open_source,
    sound_files,
)
from mcsim.recordings.labels import labels_for
from mcsim.recordings.scanning import default_threshold, follow, warn

if TYPE_CHECKING:
    import pandas as pd
    from distributed import Client

_WORTH_A_CLUSTER = 5.0  # s of work; less is done before a cluster has paid for its start
_TASK_SECONDS, _MOST_TASKS = 0.3, 2000


@dataclass(frozen=True)
class Finding:
    """What one recording held, or the `problem` that kept it from being read."""

    name: str
    events: Array = field(default_factory=lambda: np.empty(0, EVENT))
    seconds: float = 0.0
    sample_rate: float = math.nan
    threshold: float = math.nan
    notes: tuple[str, ...] = ()
    grade: Grade | None = None
    problem: str = ""


@dataclass(frozen=True)
class Search:
    """What to look for. It travels to the workers."""

    detector: Scanner
    threshold: float | None = None
    min_gap: float | None = None
    channel: int | None = None
    sample_rate: float | None = None

    def __post_init__(self) -> None:
        if self.threshold is not None and not math.isfinite(self.threshold):
            raise InputError(f"threshold = {self.threshold}: must be a finite score.")
        if self.min_gap is not None and not 0 <= self.min_gap <= 3600:
            raise InputError(f"min_gap = {self.min_gap}: must be 0 to 3600 s.")
        if self.channel is not None and self.channel < 1:
            raise InputError(f"channel = {self.channel}: channels count from 1.")

    def in_audio(self, audio: Audio, labels: Array | None) -> Finding:
        detector, threshold = self.detector, self.threshold
        usual = -np.inf if detector.kind == "power" else detector.threshold
        with open_source(audio, self.sample_rate, self.channel) as source:
            track = follow(
                source, detector, self.channel, usual if threshold is None else threshold
            )
        threshold = default_threshold(track, detector) if threshold is None else threshold
        events, graded = find_events(track, detector, threshold, self.min_gap), None
        if labels is not None:
            labels, notes = within(labels, track.seconds, source.name)
            track.notes += notes
            graded = grade(track, events, labels, detector)
        notes_told, rate = tuple(track.notes), source.sample_rate
        return Finding(source.name, events, track.seconds, rate, threshold, notes_told, graded)

    def in_each(self, jobs: Sequence[tuple[Path, Array | None]]) -> list[Finding]:
        findings = []
        for path, labels in jobs:
            try:
                findings.append(self.in_audio(path, labels))
            except (InputError, OSError) as error:
                findings.append(self.failure(path, error))
        return findings

    @staticmethod
    def failure(path: Path, error: Exception) -> Finding:
        named = isinstance(error, InputError)
        return Finding(str(path), problem=str(error) if named else f"cannot read {path}: {error}")


def detect(
    audio: Audio | Sequence[str | os.PathLike[str]],
    detector: DetectorChoice = "transient",
    *,
    threshold: float | None = None,
    min_gap: float | None = None,
    labels: str | Path | None = None,
    sample_rate: float | None = None,
    channel: int | None = None,
    workers: int | None = None,
    client: "Client | None" = None,
) -> "pd.DataFrame":
    """The events in a file, a folder, a list of them, or an array with `sample_rate`.

    One row per event: file, time, begin, end (seconds into that file) and score. attrs["total"]
    holds seconds, events and per_minute, and with `labels` also auc, precision and recall;
    attrs["files"] holds the same for each file. A file that cannot be read is told there and in an
    AudioWarning; if none can, that is an InputError.
    """
    import pandas as pd

    search = Search(choose_detector(detector), threshold, min_gap, channel, sample_rate)
    paths: Any = [audio] if is_path(audio) else audio
    on_disk = isinstance(paths, list | tuple) and len(paths) > 0 and all(map(is_path, paths))
    files = sound_files(paths) if on_disk else [Path()]
    truth, notes = read_truth(labels, files)
    if on_disk:
        findings = survey(search, files, truth, {"workers": workers, "client": client})
    else:
        findings = [search.in_audio(np.asarray(audio), truth[0])]
    if all(finding.problem for finding in findings):
        raise InputError("\n".join(finding.problem for finding in findings[:10]))
    warn(notes + [note for f in findings for note in (*f.notes, f.problem) if note])
    table = pd.DataFrame(np.concatenate([finding.events for finding in findings]))
    counts = [len(finding.events) for finding in findings]
    names = [finding.name for finding in findings]
    table.insert(0, "file", pd.Categorical.from_codes(np.arange(len(names)).repeat(counts), names))
    each = [{"file": f.name, **tally([f]), "problem": f.problem} for f in findings]
    table.attrs = {"total": tally(findings), "files": each}
    return table


def read_truth(labels: str | Path | None, files: Sequence[Path]) -> tuple[list[Any], list[str]]:
    return ([None] * len(files), []) if labels is None else labels_for(labels, files)


def survey(
    search: Search,
    files: Sequence[Path],
    truth: Sequence[Array | None],
    where: dict[str, Any],
    advance: Callable[[int], None] = lambda count: None,
) -> list[Finding]:
    """One finding per file, in order. `where` holds the arguments of `connect`."""
    workers = where.get("workers")
    if workers is not None and workers < 1:
        raise InputError(f"workers = {workers}: must be 1 or more, the cores to use.")
    jobs, work = list(zip(files, truth, strict=True)), _seconds_of_work(search, files)
    elsewhere = any(where.get(name) is not None for name in ("scheduler", "cluster", "client"))
    if not elsewhere and (workers == 1 or len(jobs) == 1 or work < _WORTH_A_CLUSTER):
        findings = []
        for job in jobs:
            findings += search.in_each([job])
            advance(1)
        return findings
    from mcsim.recordings.spreading import spread

    size = math.ceil(len(jobs) / min(math.ceil(work / _TASK_SECONDS), _MOST_TASKS))
    return spread(search, [jobs[i : i + size] for i in range(0, len(jobs), size)], where, advance)


def _seconds_of_work(search: Search, files: Sequence[Path]) -> float:
    """Very roughly, and without opening the files."""
    per_byte = 2e-8 if search.detector.kind == "upcall" else 4e-9
    sizes = (file.stat().st_size for file in files if os.access(file, os.R_OK))
    return 1e-3 * len(files) + per_byte * sum(sizes)


def tally(findings: Sequence[Finding]) -> dict[str, float]:
    seconds, events = sum(f.seconds for f in findings), sum(len(f.events) for f in findings)
    rate = 60 * events / seconds if seconds else math.nan
    grades = [finding.grade for finding in findings if finding.grade]
    counts = {"seconds": seconds, "events": events, "per_minute": rate}
    return counts | (figures(grades) if grades else {})
