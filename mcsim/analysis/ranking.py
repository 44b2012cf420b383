"""AUC, thresholds and Pd of one pool of scores, in a few passes over them.

A sample of the scores gives the marks of a fine histogram. Scores of the two hypotheses that share
a bin count as ties, which moves the AUC by about 1e-7 and at most 1e-4; few scores are all marks,
and exact. Thresholds are exact always, since the bins that hold them are collected and sorted.
"""

from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from mcsim.analysis.estimate import Estimate, Z
from mcsim.analysis.ruler import Ruler, count_by_unit, sum_by_unit
from mcsim.analysis.scores import IN_MEMORY_SCORES, Piece, Scores, Units
from mcsim.analysis.tail import Tail
from mcsim.arrays import Array

FEWEST_FALSE_ALARMS = 3.69
"""With fewer expected, the true threshold may well (2.5%) lie above every score."""

_PER_VALUE = ("value", "errors", "tail", "by_cluster", "interval")
_ALL_ARE_MARKS = 2**18
_TRIALS_BEAT_TAIL = 1000  # false alarms; their count is then as precise as the tail


class Operating(NamedTuple):
    """At K false-alarm probabilities. NaN where the data cannot support one."""

    pd: Estimate
    threshold: Array
    """(value, low or high; K)"""


class Ranking:
    def __init__(
        self, scores: Scores, independent: float = np.inf, tail: Tail | None = None, runs: int = 0
    ) -> None:
        """`independent` caps the trials that count, for recorded noise."""
        self._scores, self._tail, self._runs = scores, tail, runs
        size = scores.values.size
        fraction = (
            1.0 if size <= _ALL_ARE_MARKS else 2 ** (15 if size <= IN_MEMORY_SCORES else 17) / size
        )
        self._ruler = ruler = Ruler(np.concatenate([*scores.each(lambda p: _sample(p, fraction))]))
        self._counts = scores.total(lambda p: _histogram(p, ruler))[:, :-1]
        self._sizes = self._counts.sum(axis=1)
        self.trials = float(min(*self._sizes, independent))

    @property
    def lowest_pfa(self) -> float:
        own = self._lowest_by_trials
        return min(own, self._tail.floor) if self._tail and self.trials else own

    @property
    def _lowest_by_trials(self) -> float:
        return min(1.0, FEWEST_FALSE_ALARMS / self.trials) if self.trials else np.inf

    def auc(self) -> Estimate:
        """P(H1 score > H0 score), ties counting half. Errors are DeLong's, summed by unit."""
        if not self.trials:
            return self._unknown(1)
        above = self._above[:, 1:] + self._counts / self._sizes[:, None] / 2
        weights, ruler = np.array([above[1], 1 - above[0]]), self._ruler
        sums = self._scores.total(lambda piece: _placements(piece, ruler, weights))
        totals, counts = sums[..., 0], sums[..., 1]
        area = self._counts[0] @ above[1] / self._sizes[0]
        errors = ((totals - area * counts) / self._sizes[:, None, None]).sum(axis=0)
        return self._estimate(np.array([area]), errors[None], counts.sum(axis=0))

    def operate(self, pfa: Array, centred: bool = False) -> Operating:
        """A threshold is an H0 score, which lets through about half a false alarm too many. That
        is lost in one pool's error but not in a mean over many, so for those it is `centred`."""
        known = pfa >= self.lowest_pfa * (1 - 1e-9)
        nothing = replace(self._unknown(len(pfa)), interval=np.full((len(pfa), 2), np.nan))
        result = Operating(nothing, np.full((3, len(pfa)), np.nan))
        by_tail = known & (pfa * self.trials < _TRIALS_BEAT_TAIL) & (pfa <= 0.1) & bool(self._tail)
        by_trials = ~by_tail & (pfa >= self._lowest_by_trials * (1 - 1e-9))
        count = partial(self._by_trials, centred=centred)
        for chosen, method in ((by_trials, count), (by_tail, self._by_tail)):
            if chosen.any():
                pd, result.threshold[:, chosen] = method(pfa[chosen])
                whole = {name: getattr(result.pd, name) for name in _PER_VALUE}
                for name, values in whole.items():
                    values[chosen] = getattr(pd, name)
                result = result._replace(pd=replace(pd, **whole))
        return result

    def _by_trials(self, pfa: Array, centred: bool) -> Operating:
        size = self._sizes[0]
        ranks = np.minimum(np.floor(pfa * size * (1 + 1e-12)), size - 1)
        known_ranks, known_values = self._order_statistics(ranks)
        thresholds = known_values[np.searchsorted(known_ranks, ranks)]
        if centred:
            thresholds = np.interp(pfa * size - 0.6, known_ranks, known_values)
        false_alarms, detections = self._exceedances(thresholds, pfa)
        # A threshold that is off moves Pd along the curve: by its slope times the error in Pfa.
        binomial = Z * np.sqrt(pfa * (1 - pfa) / self.trials)
        reach = np.clip(false_alarms.half_width, binomial + 0.5 / size, 1)
        ends = np.clip(pfa + reach * [[-1], [1]], 0.5 / size, 1)
        pd_at_ends = np.interp(ends, self._above[0, ::-1], self._above[1, ::-1])
        slope = (pd_at_ends[1] - pd_at_ends[0]) / np.maximum(ends[1] - ends[0], 1e-300)
        detections = replace(detections, value=np.where(pfa < 1, detections.value, 1))
        errors = -slope[:, None, None] * false_alarms.errors
        bounds = np.interp(ranks + reach * size * [[1], [-1]], known_ranks, known_values)
        return Operating(
            detections.with_threshold_error(errors, detections.tail, pd_at_ends),
            np.array([thresholds, *bounds]),
        )

    def _by_tail(self, pfa: Array) -> Operating:
        tail = self._tail
        assert tail is not None
        thresholds = tail.threshold(pfa)
        _, detections = self._exceedances(thresholds, pfa)
        error = tail.relative_error(thresholds, detections)

        def either_side(log_factor: Array) -> Array:
            """The thresholds for a Pfa that much lower, and that much higher."""
            return tail.threshold(np.minimum(pfa * np.exp(log_factor * [[-1], [1]]), 0.5))

        spread = np.minimum(error.half_width, 5)
        wide = np.maximum(spread, 0.3)  # enough to hold some of the H1 scores
        pd_wide = np.interp(either_side(wide), self._ruler.marks, self._above[1, 2:-1:2])
        slope = (pd_wide[1] - pd_wide[0]) / (2 * wide)
        pd_at_ends = detections.value + (pd_wide - detections.value) * spread / wide
        return Operating(
            detections.with_threshold_error(
                0 * detections.errors, -slope[:, None] * error.tail, pd_at_ends
            ),
            np.array([thresholds, *either_side(spread)[::-1]]),
        )

    def _exceedances(self, thresholds: Array, pfa: Array) -> tuple[Estimate, Estimate]:
        """The fraction above, under H0 and H1. Ties are split so that under H0 it is `pfa`."""
        ruler = Ruler(thresholds)
        counts = self._scores.total(lambda piece: _tally(piece, ruler))[..., :-1]
        codes, per_unit = ruler.codes(thresholds), counts.sum(axis=-1)
        tied = counts[..., codes]
        above = per_unit[..., None] - counts.cumsum(axis=-1)[..., codes]
        room = pfa * self._sizes[0] - above[0].sum(axis=(0, 1))
        hits = above + tied * np.clip(room / np.maximum(tied[0].sum(axis=(0, 1)), 1), 0, 1)
        fractions = hits.sum(axis=(1, 2)) / self._sizes[:, None]
        errors = (hits - per_unit[..., None] * fractions[:, None, None]) / self._sizes[
            :, None, None, None
        ]
        h0, h1 = (
            self._estimate(fractions[h], np.moveaxis(errors[h], -1, 0), per_unit.sum(axis=0))
            for h in (0, 1)
        )
        return h0, h1

    def _order_statistics(self, ranks: Array) -> tuple[Array, Array]:
        """Rising ranks from the top, and the H0 scores there: those asked, and many around them."""
        counts, ruler = self._counts[0], self._ruler
        first = self._sizes[0] - np.cumsum(counts)  # the rank of each code's largest score
        wanted = np.append(first < 1e-3 * self._sizes[0], False)
        wanted[np.searchsorted(-first, -ranks)] = True
        wanted[1::2] = False
        wanted[:-1] &= counts > 0
        marked = 1 + 2 * np.flatnonzero(counts[1::2])
        places = [first[marked], first[marked] + counts[marked] - 1]
        values = [ruler.marks[marked // 2]] * 2
        if wanted.any():
            found = self._scores.each(lambda piece: piece.values[0][wanted[piece.codes(ruler)[0]]])
            values.append(np.sort(np.concatenate([*found]))[::-1])
            places += [
                first[code] + np.arange(counts[code]) for code in np.flatnonzero(wanted)[::-1]
            ]
        known, order = np.unique(np.concatenate(places), return_index=True)
        return known, np.concatenate(values)[order]

    @cached_property
    def _above(self) -> Array:
        """(hypothesis, code): the fraction of scores with this code or a higher one, then 0."""
        from_top = np.cumsum(self._counts[:, ::-1], axis=1)[:, ::-1]
        return np.pad(from_top, [(0, 0), (0, 1)]) / self._sizes[:, None]

    def _estimate(self, value: Array, errors: Array, counts: Array) -> Estimate:
        no_tail, crossed = np.zeros((len(value), self._runs)), self._scores.units.crossed
        shares = counts / counts.sum()
        in_cluster = np.where(shares.any(axis=1), shares.sum(axis=1), np.nan)
        by_cluster = np.clip(value[:, None] + errors.sum(axis=2) / in_cluster, 0, 1)
        return Estimate(
            np.clip(value, 0, 1), errors, shares, crossed, self.trials, no_tail, by_cluster
        )

    def _unknown(self, size: int) -> Estimate:
        return Estimate.unknown(size, self._scores.units.shape, self._runs)


def rank_auc(h0: Array, h1: Array) -> float:
    """The AUC of two sets of scores. Ties count half; NaN if either set is empty."""
    values = np.full((2, 1, max(len(h0), len(h1), 1)), np.nan)
    values[0, 0, : len(h0)], values[1, 0, : len(h1)] = h0, h1
    return float(Ranking(Scores(values, Units.of(np.zeros(1), 1))).auc().value[0])


def _sample(piece: Piece, fraction: float) -> Array:
    values = piece.values.reshape(-1)
    if fraction == 1:
        return values
    rng = np.random.default_rng([piece.draws.start, piece.trials.start])
    return values[rng.integers(len(values), size=int(np.ceil(fraction * len(values))))]


def _histogram(piece: Piece, ruler: Ruler) -> Array:
    counts = np.zeros((2, 1, 1, ruler.size), np.int64)
    rows, columns = (np.zeros(size, np.int64) for size in piece.values.shape[1:])
    for codes, out in zip(piece.codes(ruler), counts, strict=True):
        count_by_unit(codes, rows, columns, out)
    return counts[:, 0, 0]


def _tally(piece: Piece, ruler: Ruler) -> Array:
    counts = np.zeros((2, *piece.units.shape, ruler.size), np.int64)
    for values, out in zip(piece.values, counts, strict=True):
        count_by_unit(ruler.codes(values), *piece.places, out)
    return counts


def _placements(piece: Piece, ruler: Ruler, weights: Array) -> Array:
    sums = np.zeros((2, *piece.units.shape, 2))
    for codes, own, out in zip(piece.codes(ruler), weights, sums, strict=True):
        sum_by_unit(codes, *piece.places, own, out)
    return sums
