"""Estimates that carry their errors, so that sums and differences keep their correlations."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from mcsim.arrays import Array

Z = float(ndtri(0.975))


@dataclass(frozen=True)
class Estimate:
    """K numbers. To first order, each one's error is the sum of its terms in `errors` and `tail`.

    Trials that share noise (the two hypotheses, detectors, SNRs) fall in the same term.
    """

    value: Array
    errors: Array
    """(K, cluster of draws, group of trials)"""
    shares: Array
    """Each unit's fraction of the trials."""
    crossed: bool
    trials: float
    """Independent trials, for a fraction of exactly 0 or 1, which shows no scatter."""
    tail: Array
    """(K, tail run)"""
    by_cluster: Array
    """(K, cluster): the value in each ocean, at the pooled threshold."""
    interval: Array | None = None
    """(K, low or high), where something better than the first order is known."""

    @classmethod
    def unknown(cls, size: int, shape: tuple[int, int], runs: int) -> "Estimate":
        errors, tail = np.zeros((size, *shape)), np.zeros((size, runs))
        by_cluster = np.full((size, shape[0]), np.nan)
        return cls(np.full(size, np.nan), errors, np.zeros(shape), False, 0, tail, by_cluster)

    @staticmethod
    def combine(estimates: Sequence["Estimate"], weights: Sequence[float]) -> "Estimate":
        def weighted(name: str) -> Array:
            return sum(w * getattr(e, name) for e, w in zip(estimates, weights, strict=True))  # type: ignore[return-value]

        return replace(
            estimates[0],
            value=weighted("value"),
            errors=weighted("errors"),
            tail=weighted("tail"),
            interval=None,
        )

    @cached_property
    def half_width(self) -> Array:
        """Of the 95% interval. Infinite where a single unit shows nothing of the scatter."""
        total, within, across, tail = self._variances
        if not (total[1] or within[1] or across[1]):
            return np.full(len(self.value), np.inf)
        # The scatter between draws holds the noise too, but by luck it can fall below it.
        draws = np.maximum(_squared(*total), _squared(*within))
        recording = _squared(np.maximum(across[0] - within[0], 0), across[1])
        return np.sqrt(draws + recording + _squared(*tail))

    @property
    def limited_by(self) -> Array:
        """What to add, to narrow the interval most."""
        total, within, across, tail = (variance for variance, _ in self._variances)
        parts = {
            "trials": within,
            "draws": total - within,
            "recording": across - within,
            "tail": tail,
        }
        if self.crossed:  # first, so that it is named where nothing scatters
            parts = {"recording": parts["recording"], **parts}
        names = np.array(list(parts), object)[np.argmax(list(parts.values()), axis=0)]
        return np.where(np.isnan(self.value), "", names)

    def bounds(self) -> tuple[Array, Array]:
        return self.value - self.half_width, self.value + self.half_width

    def fraction_bounds(self) -> tuple[Array, Array]:
        """Wilson's interval, at the number of independent trials that would scatter as much."""
        if self.interval is not None:
            return self.interval[:, 0], self.interval[:, 1]
        p, width = self.value, np.minimum(self.half_width, 1e6)
        binomial = p * (1 - p)
        spread = width**2 / np.maximum(binomial, width / 4 + 1e-300)
        least = Z**2 / max(self.trials, 1e-6)
        spread = np.where((width < 1e-12) | (binomial < 1e-12), np.maximum(spread, least), spread)
        reach = np.sqrt(spread * binomial + spread**2 / 4)
        low, high = ((p + spread / 2 + sign * reach) / (1 + spread) for sign in (-1, 1))
        grain = 0.1 / max(self.trials, 1)  # an AUC near 1 rests on a few trials
        low = p - np.hypot(np.hypot(p - low, grain), self._unseen_oceans(-1))
        high = p + np.hypot(np.hypot(high - p, grain), self._unseen_oceans(1))
        return np.clip(low, 0, p), np.clip(high, p, 1)

    def with_threshold_error(self, errors: Array, tail: Array, ends: Array) -> "Estimate":
        """Add the error of Pd's threshold. `ends` is Pd at the ends of the threshold's interval.

        With few false alarms the curve bends within that interval, so its two sides are added
        to those of Wilson's interval separately (Zou and Donner's MOVER).
        """
        whole = replace(self, errors=self.errors + errors, tail=tail)
        added = replace(self, errors=errors, tail=tail)
        with np.errstate(invalid="ignore", divide="ignore"):
            cross = whole.half_width**2 - self.half_width**2 - added.half_width**2
            correlation = np.nan_to_num(cross / (2 * self.half_width * added.half_width))
        own, moved = np.abs(self.fraction_bounds() - self.value), np.abs(ends - self.value)
        reach = np.sqrt(own**2 + moved**2 + 2 * np.clip(correlation, -0.9, 1) * own * moved)
        return replace(whole, interval=np.clip(self.value + reach * [[-1], [1]], 0, 1).T)

    def _unseen_oceans(self, side: int) -> Array:
        """How far oceans too rare to have been drawn could move a fraction, down (-1) or up (1).

        Near Pd = 1 a few bad oceans cause most misses, and a sample without them looks certain.
        Up to 3.7/n of the prior goes unseen in n draws. It is placed three mean excesses beyond
        the farthest ocean seen, in normal deviates, and counts where it passes four deviations.
        """
        shares = self.shares.sum(axis=1)
        count, (total, _), (within, _) = _count(shares), *self._variances[:2]
        if count < 2:
            return np.zeros(len(self.value))
        oceans = self.value[:, None] + self.errors.sum(axis=2)[:, shares > 0] / shares[shares > 0]
        gaps = np.minimum(oceans, 1 - oceans)  # an AUC resolves finer than half a trial
        edge = np.min(gaps, 1, keepdims=True, where=gaps > 1e-9, initial=0.5 * count / self.trials)
        edge = np.minimum(edge, 0.01)
        z = np.sort(side * ndtri(np.clip(oceans, edge, 1 - edge)))
        outer = min(count - 1, int(np.ceil(np.sqrt(count))))
        excess = z[:, -outer:].mean(axis=1) - z[:, -outer - 1]
        real = np.clip(1 - within / np.maximum(total, 1e-300), 0, 1)  # the rest is noise
        beyond = side * (ndtr(side * (z[:, -1] + 3 * real * excess)) - self.value)
        return 3.7 / count * real * np.maximum(beyond - 4 * np.sqrt(total * count), 0)

    @cached_property
    def _variances(self) -> tuple[tuple[Array, int], ...]:
        """With their degrees of freedom: between draws, within them, across groups, of the tail."""
        errors, shares = self.errors, self.shares
        by_draw, by_group = errors.sum(axis=2), errors.sum(axis=1)
        draw_shares, group_shares = shares.sum(axis=1), shares.sum(axis=0)
        units, clusters, groups = map(_count, (shares, draw_shares, group_shares))
        residual = errors - by_draw[..., None] * shares / np.maximum(draw_shares, 1e-300)[:, None]
        freedom, across = units - clusters, _variance(by_group, 0, 0)
        if self.crossed:
            across = _variance(by_group, groups, groups - 1)
            residual = residual - by_group[:, None] * shares / np.maximum(group_shares, 1e-300)
            freedom -= groups - 1
        runs = _count(np.abs(self.tail).sum(axis=0))
        return (
            _variance(by_draw, clusters, clusters - 1),
            _variance(residual.reshape(len(errors), -1), units, freedom),
            across,
            _variance(self.tail, runs, runs - 1),
        )


def _count(values: Array) -> int:
    return int(np.count_nonzero(values))


def _variance(terms: Array, count: int, freedom: int) -> tuple[Array, int]:
    if freedom < 1:
        return np.zeros(len(terms)), 0
    return np.vecdot(terms, terms) * count / freedom, int(freedom)


def _squared(variance: Array, freedom: int) -> Array:
    return variance * stdtrit(max(freedom, 1), 0.975) ** 2
