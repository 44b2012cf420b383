"""One detector at one SNR and sweep point: which draws share a threshold, and their average."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mcsim.analysis.estimate import Estimate
from mcsim.analysis.ranking import Operating, Ranking
from mcsim.analysis.scores import IN_MEMORY_SCORES, Scores, Units
from mcsim.analysis.tail import Tail
from mcsim.arrays import Array


@dataclass
class Cell:
    values: Any
    """(hypothesis, draw, trial), NumPy or Dask."""
    units: Units
    knows_ocean: bool = False
    physical: bool = False
    index: Array | None = None
    """Each draw's d, where the score under noise alone is N(-d²/2, d²)."""
    independent: float = np.inf
    min_pfa: float | None = None
    runs: Array | None = None
    """The stored tail (run, pfa), NaN for runs that were not needed."""
    run_pfa: Array | None = None
    run_draws: Array | None = None
    """Each run's place among this cell's draws, or -1."""

    @property
    def lowest_pfa(self) -> float:
        lowest = [ranking.lowest_pfa for _, ranking in self._pools if ranking and ranking.trials]
        return max(lowest, default=0.0 if self._silent.all() else np.inf)

    @property
    def own_thresholds(self) -> bool:
        """With physical levels, a detector that knows the ocean holds its Pfa in each."""
        return self.knows_ocean and self.physical and self.values.shape[1] > 1

    def auc(self) -> Estimate:
        return self._average(lambda ranking: ranking.auc(), np.array([0.5]))

    def operate(self, pfa: Array) -> Operating:
        if not (self.own_thresholds or self._silent.any()):
            ranking = self._pools[0][1]
            assert ranking is not None
            return ranking.operate(pfa)
        pd = self._average(lambda ranking: ranking.operate(pfa, centred=self.index is None).pd, pfa)
        return Operating(pd, np.full((3, len(pfa)), np.nan))

    @cached_property
    def _silent(self) -> Array:
        """Draws in which a detector that knows the ocean knows that nothing arrives."""
        if self.index is not None and self.knows_ocean and self.physical:
            return np.equal(self.index, 0)
        return np.zeros(self.values.shape[1], bool)

    @cached_property
    def _pools(self) -> list[tuple[Array, Ranking | None]]:
        """Draws that share a threshold, and their ranking; None for the silent ones."""
        return [
            (draws, None if self._silent[draws[0]] else self._rank(draws))
            for draws in self._split()
        ]

    def _split(self) -> Iterator[Array]:
        draws = np.arange(self.values.shape[1])
        if self.own_thresholds and self.index is None:
            yield from draws[:, None]
        else:
            yield from filter(len, (draws[~self._silent], draws[self._silent]))

    def _rank(self, draws: Array) -> Ranking:
        values = self.values if len(draws) == self.values.shape[1] else self.values[:, draws]
        if values.size <= IN_MEMORY_SCORES:
            values = np.asarray(values)
        tail = None
        if self.index is not None:
            d = self.index[draws].astype(float)
            means, deviations = -(d**2) / 2, d
            if self.own_thresholds:  # standardised by its draw's d, the score pools exactly
                values = ((values - means[:, None]) / d[:, None]).astype(values.dtype)
                means, deviations = np.zeros(1), np.ones(1)
            if self.min_pfa:
                tail = Tail.gaussian(means, deviations, self.min_pfa)
        elif self.min_pfa and self.runs is not None and self.run_pfa is not None:
            usable = ~np.isnan(self.runs[:, 0])
            if self.knows_ocean:
                usable &= np.isin(self.run_draws, draws)  # type: ignore[arg-type]
            if usable.sum() > 1:
                tail = Tail(
                    self.runs[usable].astype(float),
                    self.run_pfa,
                    self.min_pfa,
                    np.flatnonzero(usable),
                )
        clusters = np.unique(self.units.clusters[draws], return_inverse=True)[1]
        scores = Scores(values, replace(self.units, clusters=clusters))
        return Ranking(scores, self.independent, tail, self._run_count)

    @property
    def _run_count(self) -> int:
        return 0 if self.runs is None else len(self.runs)

    def _average(self, measure: Callable[[Ranking], Estimate], blind: Array) -> Estimate:
        """The mean over draws. `blind` is what guessing achieves, where nothing arrives."""
        if len(self._pools) == 1 and self._pools[0][1]:
            return measure(self._pools[0][1])
        pools = [
            (draws, ranking) for draws, ranking in self._pools if not ranking or ranking.trials
        ]
        total = Estimate.unknown(len(blind), self.units.shape, self._run_count)
        if not pools:
            return total
        count = sum(len(draws) for draws, _ in pools)
        value, trials = np.zeros(len(blind)), 0.0
        for draws, ranking in pools:
            clusters, sizes = np.unique(self.units.clusters[draws], return_counts=True)
            weight = len(draws) / count
            if ranking is None:
                own, shares = (
                    blind,
                    np.outer(sizes, np.ones(self.units.groups)) / (len(draws) * self.units.groups),
                )
                total.by_cluster[:, clusters], trials = blind[:, None], np.inf
            else:
                part = measure(ranking)
                own, shares, trials = part.value, part.shares, trials + part.trials
                total.errors[:, clusters] += weight * part.errors
                total.by_cluster[:, clusters] = part.by_cluster
                total.tail[:] += weight * part.tail
            value += weight * own
            total.shares[clusters] += weight * shares
            total.errors[:, clusters] += weight * own[:, None, None] * shares
        errors = np.nan_to_num(total.errors - value[:, None, None] * total.shares)
        trials = min(trials, self.independent, count * self.values.shape[2])
        return replace(
            total,
            value=np.clip(value, 0, 1),
            errors=errors,
            crossed=self.units.crossed,
            trials=trials,
        )
