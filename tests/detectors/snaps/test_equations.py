import numpy as np
import pytest

from benchmarks import plain_scans
from mcsim.detectors.snaps import LpCfar, LpGamma, LpGaussian, LpLaplace, Power, Transient
from mcsim.detectors.snaps.ratios import MeanLogRatio
from tests.detectors.snaps import paper
from tests.recordings.sounds import noise, with_snaps

RATIOS = {"gaussian": LpGaussian, "laplace": LpLaplace, "gamma": LpGamma}


def stream(rate, seconds=3):
    """Snaps of many sizes over a hum, in noise that doubles after 0.3 s and then swells."""
    audio, time = noise(seconds, rate), np.arange(seconds * rate) / rate
    audio *= np.where(time < 0.3, 0.5, 1 + time / 4)
    audio += 0.5 * np.sin(2 * np.pi * 130 * time)
    for size, start in zip((0.03, 0.1, 1), (0.052, 0.125, 0.268), strict=True):
        audio = with_snaps(audio, np.arange(start, seconds - 0.1, 0.31), rate, size)
    return audio


@pytest.mark.parametrize("model", RATIOS)
def test_ratio_is_the_quotient_of_its_densities(model):
    rng = np.random.default_rng(0)
    spectrum = (rng.normal(size=(500, 2)) @ [1, 1j]) * 10 ** rng.uniform(-2, 3, 500)
    normalised = (spectrum / np.sqrt(7.0)).astype(np.complex64)[:, None]
    ours = MeanLogRatio(RATIOS[model].weights, 10**-2.5).start()(normalised)
    assert ours == pytest.approx(paper.log_ratio(model, spectrum, 7.0), rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("model", RATIOS)
@pytest.mark.parametrize("rate", [16_000, 44_100, 100_000])
def test_chain_equals_the_literal_one(model, rate):
    audio = stream(rate)
    expected = paper.ratio_scores(model, audio, rate // 100)
    assert RATIOS[model]().open(rate).push(audio) == pytest.approx(expected, rel=1e-4, abs=2e-4)


def test_parameters_reach_the_chain():
    audio, shared = stream(16_000), {"order": 7, "alpha_s": 0.6, "alpha_d": 0.9, "delta": 3}
    ours = LpLaplace(**shared, minimum_window=0.4, xi_floor=-5).open(16_000).push(audio)
    expected = paper.ratio_scores("laplace", audio, 160, -5, **shared, window=40)
    assert ours == pytest.approx(expected, rel=1e-4, abs=2e-4)


@pytest.mark.parametrize("window", [{}, {"cells": 5, "guard": 0}])
def test_cfar_equals_the_literal_one(window):
    audio = stream(16_000)
    expected = paper.cfar_scores(audio, 160, **window)
    assert LpCfar(**window).open(16_000).push(audio) == pytest.approx(expected, abs=1e-3)


def test_power_of_a_full_scale_sine():
    tone = np.sin(2 * np.pi * 1000 * np.arange(1600) / 16_000)
    assert Power().open(16_000).push(tone) == pytest.approx([-3.0103] * 10, abs=1e-3)


@pytest.mark.parametrize("rate", [16_000, 44_100, 100_000])
def test_transient_equals_its_plain_script(rate):
    audio = stream(rate, 1)
    expected = plain_scans.transient(audio.astype(float), rate)
    assert Transient().open(rate).push(audio) == pytest.approx(expected, rel=2e-3, abs=0.05)


def test_the_timed_baselines_do_the_same_job():
    audio = stream(16_000, 5)
    for detector in (Power(), LpCfar(), LpLaplace()):
        plain = getattr(plain_scans, detector.kind)(audio.astype(float), 16_000)
        assert np.corrcoef(plain[300:], detector.open(16_000).push(audio)[300:])[0, 1] > 0.99
