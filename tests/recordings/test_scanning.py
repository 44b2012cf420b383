import tracemalloc

import numpy as np
import pytest

import mcsim
from mcsim.detectors.snaps import LpLaplace
from mcsim.errors import InputError
from mcsim.recordings.scanning import AudioWarning
from tests.recordings.sounds import noise, save, with_snaps


def test_files_arrays_and_ways_to_name_a_detector_agree(tmp_path):
    audio = with_snaps(noise(3.004), [2.905])
    score = mcsim.scan(save(tmp_path / "a.wav", audio, subtype="FLOAT"), "lp_laplace")
    assert score["time"].values == pytest.approx(0.005 + np.arange(300) / 100)
    assert score.idxmax() == pytest.approx(2.905) and score.attrs["seconds_read"] == 3.004
    for detector in (LpLaplace(), {"kind": "lp_laplace", "order": 20}):
        assert score.equals(mcsim.scan(audio, detector, sample_rate=48_000))
    score.to_netcdf(tmp_path / "score.nc")


def test_what_was_not_scanned_is_told(tmp_path):
    path = save(tmp_path / "a.wav", np.column_stack([np.zeros(48_000), noise(1)]))
    with pytest.warns(AudioWarning) as told:
        mcsim.scan(path)
    assert "only channel 1" in str(told[0].message)
    assert "1 s of 1 s are digital silence" in str(told[1].message)
    assert mcsim.scan(path, channel=2).attrs["notes"] == ""


@pytest.mark.parametrize(("kind", "rate"), [("lp_laplace", 100_000), ("upcall", 48_000)])
def test_memory_does_not_grow_with_the_audio(tmp_path, kind, rate):
    path = save(tmp_path / "a.wav", np.tile(noise(1, rate), 100), rate)
    mcsim.scan(noise(1, rate), kind, sample_rate=rate)
    tracemalloc.start()
    mcsim.scan(path, kind)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8e6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"detector": "lp_laplas"}, "Did you mean 'lp_laplace'"),
        ({"detector": {"kind": "lp_cfar", "cels": 3}}, "cells"),
        ({"detector": {"kind": "lp_cfar", "order": 0}}, "order"),
        ({"sample_rate": None}, "needs its rate"),
        ({"sample_rate": 8000}, "16 kHz"),
        ({"channel": 0}, "counted from 1"),
        ({"audio": np.zeros((2, 4800))}, r"\(sample, channel\)"),
        ({"audio": np.zeros(100)}, "too short"),
        ({"audio": np.full(4800, np.inf)}, "NaN or infinity at 0 s"),
        ({"audio": "a.wav"}, "sample_rate is for arrays"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(InputError, match=message):
        mcsim.scan(**{"audio": noise(0.1), "sample_rate": 48_000} | arguments)
