"""From scores to events."""

import numpy as np

from mcsim.arrays import Array
from mcsim.detectors.upcall import Upcall
from mcsim.recordings.inputs import Scanner
from mcsim.recordings.scanning import Track

EVENT = np.dtype([("time", float), ("begin", float), ("end", float), ("score", np.float32)])
SNAP_BEFORE, SNAP_AFTER = 5e-4, 1e-3  # s around a snap's peak
SNAP_GAP, CALL_GAP = 0.01, 0.8  # s


def find_events(track: Track, detector: Scanner, threshold: float, min_gap: float | None) -> Array:
    """Scores above the threshold that have no higher one less than `min_gap` away."""
    found = np.flatnonzero((track.scores > threshold) & track.usable)
    centres, detail = track.times(found), track.detail[found].astype(float)
    events = np.empty(len(found), EVENT)
    events["score"] = track.scores[found]
    if isinstance(detector, Upcall):
        events["time"] = centres
        events["begin"] = np.maximum(centres - detail / 2, 0)
        events["end"] = np.minimum(centres + detail / 2, track.seconds)
    else:
        events["time"] = centres + detail
        events["begin"] = centres + np.maximum(detail - SNAP_BEFORE, -track.time_step / 2)
        events["end"] = centres + np.minimum(detail + SNAP_AFTER, track.time_step / 2)
        events["begin"] = np.maximum(events["begin"], 0)
    if min_gap is None:
        min_gap = CALL_GAP if isinstance(detector, Upcall) else SNAP_GAP
    return events[_unrivalled(events["time"], events["score"], min_gap)]


def _unrivalled(times: Array, scores: Array, gap: float) -> Array:
    """Look at ever farther neighbours, for as long as an event stands. The first wins a tie."""
    stands = np.ones(len(times), bool)
    for direction, beats in ((-1, np.greater_equal), (1, np.greater)):
        asking, distance = np.flatnonzero(stands), 0
        while len(asking):
            distance += direction
            asking = asking[(asking + distance >= 0) & (asking + distance < len(times))]
            asking = asking[np.abs(times[asking + distance] - times[asking]) < gap - 1e-9]
            beaten = beats(scores[asking + distance], scores[asking])
            stands[asking[beaten]] = False
            asking = asking[~beaten]
    return stands
