"""How often the 95% intervals hold the true value: python -m benchmarks.coverage [REPETITIONS].

A linear detector's score is Gaussian, so its scores are drawn directly and the truth is an
integral. The tail rows run the subset simulation itself, on the energy detector.
"""

import sys
from collections.abc import Iterator

import numpy as np
import xarray as xr
from scipy import stats
from scipy.special import ndtr, ndtri

import mcsim
from mcsim.arrays import Array
from mcsim.randomness import generator
from mcsim.simulation.tail import POOLED_RUNS, climb, tail_grid

DIMS = ("repetition", "hypothesis", "draw", "trial")
MATCH = stats.beta(8, 2)
"""The template's correlation with the true waveform: mostly high, now and then poor."""


def covered(result: xr.Dataset, name: str, truth: float | Array) -> float:
    return float(((result[f"{name}_low"] <= truth) & (truth <= result[f"{name}_high"])).mean())


def linear(
    repetitions: int, draws: int, trials: int, pd: float, pfa: float = 0.01, uncertain: bool = True
) -> dict[str, float]:
    """Both hypotheses share their noise, as in a store. The SNR is chosen to give `pd`."""
    rng = np.random.default_rng([draws, trials, round(1000 * pd)])
    prior = MATCH.ppf((np.arange(4000) + 0.5) / 4000) if uncertain and draws > 1 else np.ones(1)
    candidates = np.linspace(0, 15, 3001)
    d = np.interp(pd, ndtr(np.outer(candidates, prior) + ndtri(pfa)).mean(axis=1), candidates)
    noise = rng.standard_normal((repetitions, draws, trials), np.float32)
    shift = (d * rng.choice(prior, (repetitions, draws, 1))).astype(np.float32)
    ds = xr.Dataset({"score": (DIMS, np.stack([noise, noise + shift], 1))}, {"snr": d**2})
    point = mcsim.pd_at(ds, pfa)
    return {
        "auc": covered(mcsim.auc(ds), "auc", ndtr(d * prior / np.sqrt(2)).mean()),
        "pd": covered(point, "pd", pd),
        "threshold": covered(point, "threshold", -ndtri(pfa)),
    }


def tail(
    repetitions: int, pfa: float, length: int = 256, runs: int = POOLED_RUNS, trials: int = 20_000
) -> dict[str, float]:
    threshold = stats.chi2.isf(pfa, length)
    snr, rng = threshold - length, np.random.default_rng(length)
    thresholds = [
        [
            climb(lambda x: np.vecdot(x, x), length, pfa, generator(seed, "tail", run))
            for run in range(runs)
        ]
        for seed in range(repetitions)
    ]
    shape = (repetitions, 1, trials)
    scores = np.stack(
        [rng.chisquare(length, shape), rng.noncentral_chisquare(length, snr, shape)], 1
    )
    ds = xr.Dataset(
        {
            "score": (DIMS, scores),
            "tail_threshold": (("repetition", "tail_run", "tail_pfa"), thresholds),
            "min_pfa": pfa,
        },
        {"snr": snr, "tail_pfa": tail_grid(pfa), "tail_draw": ("tail_run", np.zeros(runs, int))},
    )
    point = mcsim.pd_at(ds, pfa)
    errors = stats.chi2.logsf(point["threshold"], length) - np.log(pfa)
    return {
        "pd": covered(point, "pd", stats.ncx2.sf(threshold, length, snr)),
        "threshold": covered(point, "threshold", threshold),
        "bias of Pfa": errors.mean(),
        "its standard error": errors.std(),
    }


def cases(repetitions: int) -> Iterator[tuple[str, dict[str, float]]]:
    for pd in (0.5, 0.99):
        for draws, trials in (
            (1, 500),
            (1, 5000),
            (1, 50_000),
            (5, 2000),
            (20, 500),
            (50, 1000),
            (200, 200),
        ):
            yield (
                f"{draws} draws x {trials} trials, Pd {pd}",
                linear(repetitions, draws, trials, pd),
            )
        for draws in (5, 50):
            yield (
                f"{draws} equal draws x 1000 trials, Pd {pd}",
                linear(repetitions, draws, 1000, pd, uncertain=False),
            )
    for pfa in (1e-6, 1e-9):
        yield f"energy, Pfa {pfa:g}", tail(min(repetitions, 300), pfa)


if __name__ == "__main__":
    for name, found in cases(int(sys.argv[1]) if sys.argv[1:] else 1000):
        print(
            f"{name:<42}",
            "  ".join(f"{key} {value:.1%}" for key, value in found.items()),
            flush=True,
        )
