"""Estimates that carry their errors, so that sums and differences keep their correlations."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri, stdtrit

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
            estimates[0], **{name: weighted(name) for name in ("value", "errors", "tail")}
        )  # type: ignore[arg-type]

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
        names = np.array(list(parts), object)[np.argmax(list(parts.values()), axis=0)]
        return np.where(np.isnan(self.value), "", names)

    def bounds(self) -> tuple[Array, Array]:
        return self.value - self.half_width, self.value + self.half_width

    def fraction_bounds(self) -> tuple[Array, Array]:
        """Wilson's interval, at the number of independent trials that would scatter as much."""
        p, width = self.value, self.half_width
        with np.errstate(divide="ignore", invalid="ignore"):
            spread = np.where(
                width > 1e-12, width**2 / (p * (1 - p)), Z**2 / np.float64(self.trials)
            )
            spread = np.where(np.isinf(width), 1e12, np.nan_to_num(spread, posinf=1e12))
            reach = np.sqrt(spread * p * (1 - p) + spread**2 / 4)
        low, high = ((p + spread / 2 + sign * reach) / (1 + spread) for sign in (-1, 1))
        return np.clip(low, 0, p), np.clip(high, p, 1)

    @cached_property
    def _variances(self) -> tuple[tuple[Array, int], ...]:
        """With their degrees of freedom: between draws, within them, across groups, of the tail."""
        errors, shares = self.errors, self.shares
        by_draw, by_group = errors.sum(axis=2), errors.sum(axis=1)
        draw_shares, group_shares = shares.sum(axis=1), shares.sum(axis=0)
        units, clusters, groups = map(np.count_nonzero, (shares, draw_shares, group_shares))
        residual = errors - by_draw[..., None] * shares / np.maximum(draw_shares, 1e-300)[:, None]
        freedom, across = units - clusters, _variance(by_group, 0, 0)
        if self.crossed:
            across = _variance(by_group, groups, groups - 1)
            residual = residual - by_group[:, None] * shares / np.maximum(group_shares, 1e-300)
            freedom -= groups - 1
        runs = np.count_nonzero(self.tail.any(axis=0))
        return (
            _variance(by_draw, clusters, clusters - 1),
            _variance(residual.reshape(len(errors), -1), units, freedom),
            across,
            _variance(self.tail, runs, runs - 1),
        )


def _variance(terms: Array, count: int, freedom: int) -> tuple[Array, int]:
    if freedom < 1:
        return np.zeros(len(terms)), 0
    return np.vecdot(terms, terms) * count / freedom, int(freedom)


def _squared(variance: Array, freedom: int) -> Array:
    return variance * stdtrit(max(freedom, 1), 0.975) ** 2
