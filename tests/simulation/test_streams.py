import numpy as np
import pytest
import soundfile

import mcsim
from mcsim.simulation import example_stream

KINDS = ("power", "lp_cfar", "lp_gaussian", "lp_laplace", "lp_gamma", "transient")


@pytest.fixture(scope="module")
def snaps(tmp_path_factory):
    """A direct path, and an echo 25 ms later."""
    path = tmp_path_factory.mktemp("snaps") / "echo.npy"
    responses = np.zeros((2, 1000))
    responses[:, [100, 900]] = [1, 0.5]
    np.save(path, responses)
    return {
        "trials": 300,
        "sample_rate": 32000,
        "snr_db": 22,
        "ocean": {"draws": 2},
        "propagation": {"engine": "measured", "file": str(path)},
        "source": {"kind": "snaps", "rate": 20},
        "noise": {"kind": "coloured", "spectrum": [[100, 70], [16000, 40]], "drift": 1},
        "detectors": {kind: {"kind": kind} for kind in (*KINDS, "energy")},
    }


@pytest.fixture(scope="module")
def ds(run, snaps):
    return run(snaps).load()


@pytest.mark.parametrize(("hypothesis", "trial"), [(0, 0), (1, 299)])
def test_a_score_is_the_last_of_a_scan_of_the_replayed_stream(ds, hypothesis, trial):
    audio = mcsim.replay(ds, hypothesis=hypothesis, draw=1, trial=trial).values
    stored = ds.score.sel(hypothesis=hypothesis, draw=1)[:, 0, trial].to_series()
    assert len(audio) > 2 * 32000
    assert stored["energy"] == pytest.approx(np.sum(audio[-320:] ** 2), rel=1e-5)
    for kind in KINDS:
        scanned = mcsim.scan(audio, kind, sample_rate=32000)
        assert stored[kind] == pytest.approx(float(scanned[-1]), rel=1e-4, abs=2e-3), kind


def test_frames_are_labelled_by_what_they_hold(snaps):
    loud = {"snr_db": 60, "source.level_spread": 0, "noise": {"kind": "white"}}
    stream = example_stream(mcsim.load(snaps, loud))
    frames = stream.audio.reshape(-1, stream.frame_length)
    peaks, echo = abs(frames).max(axis=1), 0.6 * np.median(abs(frames[stream.h1]).max(axis=1))
    assert np.mean(peaks[stream.h1] > echo) > 0.95
    assert peaks[stream.h0].max() < 6
    echoes = np.setdiff1d(np.flatnonzero(peaks > echo / 2), stream.h1)
    assert len(echoes) > 100  # frames that hold only an echo are no trial
    assert abs(stream.h0.mean() - stream.h1.mean()) < 0.1 * len(frames)
    rate = -np.log(1 - 256 / (stream.h1[-1] - 200)) / 0.01
    assert abs(rate - 20) < 4 * 20 / 16


def test_streams_ignore_trial_count_and_other_detectors(run, snaps, ds):
    alone = run(snaps | {"detectors": {"lp_laplace": {"kind": "lp_laplace"}}}, trials=40)
    assert np.array_equal(alone.score[0], ds.score.sel(detector="lp_laplace")[..., :40])


def test_ranking(ds):
    area = mcsim.auc(ds).auc.squeeze().to_series()
    assert area["transient"] > area["lp_laplace"] > area["power"] + 0.1
    assert float(ds.decision_interval) == 0.01


@pytest.mark.parametrize("kind", ["white", "alpha_stable", "shrimp", "recording"])
def test_snaps_in_every_noise(run, snaps, tmp_path, kind):
    noise = {"kind": kind}
    if kind == "recording":
        noise["file"] = str(tmp_path / "sea.wav")
        soundfile.write(noise["file"], np.random.default_rng(0).normal(0, 0.1, 32000 * 70), 32000)
    changed = snaps | {"noise": noise, "detectors": {"power": {"kind": "power"}}}
    assert mcsim.auc(run(changed, trials=200, snr_db=35)).auc > 0.85
