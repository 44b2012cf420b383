"""Stored scores against the paper's literal equations, applied to replayed audio."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import i0e, logsumexp, ndtr

import mcsim
from mcsim.detectors.bessel import ERROR_BOUND, BesselSum
from tests import whale_paper as paper
from tests.scenarios import KNOWLEDGE, SEGMENT, whale_detectors

SNR_DB = [-10, 0, 6, 12, 20, 30, 40, 50]


def trials_of(ds, picks):
    for snr_db, hypothesis, (draw, trial) in product(ds.snr_db.values, (0, 1), picks):
        at = {"snr_db": snr_db, "hypothesis": hypothesis, "draw": draw}
        audio = mcsim.replay(ds, **at, trial=trial).values
        known = {k: paper.templates(ds, k, draw, 10 ** (snr_db / 10)) for k in KNOWLEDGE}
        stored = ds.score.sel(at).isel(trial=trial).to_series().to_dict()
        yield audio, known, stored


def assert_equal_scores(stored, literal):
    for label, expected in literal.items():
        assert abs(stored[label] - expected) <= 2e-3 + 1e-4 * abs(expected), label


def test_hudson_scores_equal_the_equations(run):
    ds = run("hudson_canyon", snr_db=SNR_DB, trials=300, ocean__draws=8).load()
    assert ds.sizes["time"] == 2304
    for audio, known, stored in trials_of(ds, [(0, 0), (3, 17), (7, 299)]):
        literal = {"matched_filter": paper.matched_filter(audio, known["matched"][0])}
        for knowledge, bank in known.items():
            # These frames cover every sample; the dense form is checked below, at a smaller size.
            ratios = [paper.matched_filter(audio, y) for y in bank]
            literal[f"stft_{knowledge}"] = logsumexp(ratios) - np.log(len(bank))
            literal[f"spectrogram_{knowledge}"] = paper.spectrogram_ratio(audio, bank)
        literal["correlation"] = paper.recognition_score(
            audio, 2000, [SEGMENT | {"duration": 1.024}], 15
        )
        assert_equal_scores(stored, literal)


@pytest.mark.parametrize(
    "frames",
    [
        {"window": 64, "hop": 32, "taper": "boxcar"},
        {"window": 64, "hop": 64, "taper": "hann"},
        {"window": 50, "hop": 77, "taper": "hamming"},
        {"window": 101, "hop": 60, "taper": ("kaiser", 5)},
        {"window": 32, "hop": 40, "taper": "blackman"},
    ],
    ids=str,
)
def test_any_window_hop_and_taper(run, small, frames):
    detectors = whale_detectors(**frames)
    segments = [
        {"start": 100, "end": 110, "duration": 0.1},
        {"start": 130, "end": 150, "duration": 0.15},
    ]
    detectors["correlation"]["segments"] = segments
    ds = run(small | {"detectors": detectors}, snr_db=[-10, 12, 50]).load()
    dense = paper.DenseStftRatio(ds.sizes["time"], **frames)
    for audio, known, stored in trials_of(ds, [(0, 1), (2, 59)]):
        literal = {"correlation": paper.recognition_score(audio, 2000, segments, 15, **frames)}
        for knowledge, bank in known.items():
            literal[f"stft_{knowledge}"] = dense(audio, bank)
            literal[f"spectrogram_{knowledge}"] = paper.spectrogram_ratio(audio, bank, **frames)
        assert_equal_scores(stored, literal)


def test_impulsive_noise_does_not_break_the_series(run, small):
    noise = {"kind": "alpha_stable", "alpha": 1.1}
    ds = run(small | {"detectors": whale_detectors(), "noise": noise}, snr_db=[0, 20]).load()
    loudest = int(
        ds.score.sel(detector="spectrogram_mean", snr_db=0, hypothesis=0, draw=0).argmax("trial")
    )
    for audio, known, stored in trials_of(ds, [(0, loudest), (0, 0), (1, 5)]):
        assert_equal_scores(
            stored,
            {f"spectrogram_{k}": paper.spectrogram_ratio(audio, y) for k, y in known.items()},
        )


@given(st.integers(0, 999), st.floats(-8, 5), st.floats(0, 4))
def test_bessel_sum_keeps_its_bound(seed, log_scale, spread):
    rng = np.random.default_rng(seed)
    templates = rng.lognormal(0, spread, (300, 5)).astype(np.float32) * (rng.random((300, 1)) > 0.1)
    power = rng.exponential(1, (300, 16)).astype(np.float32)
    argument = 2 * np.sqrt(10**log_scale * templates.T[None].astype(float) * power.T[:, None])
    exact = (np.log(i0e(argument)) + argument).sum(axis=2)
    fast = BesselSum(templates)(power, power.max(axis=1), 10**log_scale)
    np.testing.assert_allclose(fast, exact, atol=ERROR_BOUND, rtol=2e-6)


def test_hudson_aucs_agree_with_the_reference(run):
    """The reference is a mean over 300 oceans, from a separate implementation."""
    reference = {
        "stft_uncertain": (0.895, 0.995),
        "stft_mean": (0.873, 0.984),
        "spectrogram_matched": (0.671, 0.925),
        "spectrogram_uncertain": (0.659, 0.915),
        "spectrogram_mean": (0.650, 0.902),
        "correlation": (0.572, 0.773),
    }
    result = mcsim.auc(run("hudson_canyon", trials=512))
    error = (result.auc_high - result.auc_low) / (2 * 1.96)
    for label, values in reference.items():
        # Its own sampling error, and the correlation's feeling for the window's alignment.
        own = 0.025 if label == "correlation" else np.where(np.array(values) > 0.98, 0.001, 0.003)
        assert np.all(
            abs(result.auc.sel(detector=label) - values) < 3 * error.sel(detector=label) + own
        ), label
    exact = ndtr(np.sqrt(result.snr / 2))
    assert np.all((abs(result.auc - exact) < 4 * error).sel(detector="stft_matched"))
