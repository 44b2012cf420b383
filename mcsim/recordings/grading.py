"""Scores and events against labels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcsim.arrays import Array
from mcsim.detectors.upcall import Upcall
from mcsim.recordings.inputs import Scanner
from mcsim.recordings.scanning import Track

_ROUNDING = 1e-6  # s; tables carry six decimals
_CALL = 1.0  # s: a shorter label of a call is widened to this


@dataclass(frozen=True)
class Grade:
    h0: Array
    h1: Array
    labels: int
    labels_found: int
    events: int
    events_right: int


def frame_spans(labels: Array, frame: float) -> tuple[Array, Array]:
    """The first frame of each label and the one after its last. A point marks its own frame."""
    first = np.floor((labels[:, 0] + _ROUNDING) / frame).astype(int)
    return first, np.maximum(np.ceil((labels[:, 1] - _ROUNDING) / frame).astype(int), first + 1)


def covered(points: Array, begins: Array, ends: Array) -> Array:
    """Whether each point lies in some [begin, end). `begins` and `ends` are each sorted."""
    return np.searchsorted(begins, points, "right") > np.searchsorted(ends, points, "right")


def within(labels: Array, seconds: float, name: str) -> tuple[Array, list[str]]:
    """The labels that begin before the audio ends, and a note on the others."""
    inside = labels[:, 0] < seconds
    note = f"{name} ends at {seconds:g} s: left out {np.sum(~inside)} labels beyond that."
    return np.minimum(labels[inside], seconds), [] if inside.all() else [note]


def grade(track: Track, events: Array, labels: Array, detector: Scanner) -> Grade:
    """An event is right if it lies in a label; a label is found if an event lies in it.

    Snap labels are widened by half a frame for this, and each frame is a trial for the AUC. For
    calls, a trial is the highest score in a label, or in an unlabelled stretch of equal length.
    """
    if isinstance(detector, Upcall):
        slack = np.maximum(_CALL - np.diff(labels)[:, 0], 0) / 2
        begins, ends = labels[:, 0] - slack, labels[:, 1] + slack
        h0, h1 = _call_trials(track, begins, ends)
    else:
        begins, ends = labels[:, 0] - track.time_step / 2, labels[:, 1] + track.time_step / 2
        first, last = frame_spans(labels, track.time_step)
        marked = covered(np.arange(len(track.scores)), np.sort(first), np.sort(last))
        h0, h1 = track.scores[~marked], track.scores[marked]
    times = events["time"]
    found = np.searchsorted(times, ends) > np.searchsorted(times, begins)
    right = covered(times, np.sort(begins), np.sort(ends))
    return Grade(h0, h1, len(labels), int(found.sum()), len(events), int(right.sum()))


def figures(grades: Sequence[Grade]) -> dict[str, float]:
    """AUC, precision and recall of several recordings together; NaN where undefined."""
    from mcsim.analysis import rank_auc

    h0, h1 = (np.concatenate([getattr(one, name) for one in grades]) for name in ("h0", "h1"))
    labels, events = sum(one.labels for one in grades), sum(one.events for one in grades)
    return {
        "labels": labels,
        "auc": rank_auc(h0, h1),
        "precision": sum(one.events_right for one in grades) / events if events else math.nan,
        "recall": sum(one.labels_found for one in grades) / labels if labels else math.nan,
    }


def _call_trials(track: Track, begins: Array, ends: Array) -> tuple[Array, Array]:
    times = track.times(np.arange(len(track.scores)))
    spans = zip(np.searchsorted(times, begins), np.searchsorted(times, ends), strict=True)
    h1 = np.array([track.scores[a:b].max() for a, b in spans if b > a], np.float32)
    steps = round((np.median(ends - begins) if len(begins) else _CALL) / track.time_step)
    count = len(times) // steps
    touched = covered(times, np.sort(begins), np.sort(ends))[: count * steps].reshape(count, steps)
    highest = track.scores[: count * steps].reshape(count, steps).max(axis=1)
    return highest[~touched.any(axis=1)], h1
