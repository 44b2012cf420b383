import numpy as np
import pytest
from scipy import stats

import mcsim
from mcsim.simulation.tail import POOLED_RUNS


@pytest.fixture(scope="module")
def short(small):
    detectors = {
        "matched_filter": {"kind": "matched_filter"},
        "energy": {"kind": "energy"},
        "spectrogram": {"kind": "spectrogram", "window": 64, "hop": 64},
    }
    return small | {
        "detectors": detectors,
        "source": small["source"] | {"duration": 0.08},
        "snr": [16],
    }


@pytest.fixture(scope="module")
def ds(run, short):
    return run(short, min_pfa=1e-9, trials=20000).load()


@pytest.mark.parametrize(("pfa", "exact"), [(1e-6, 0.2256), (1e-9, 0.02287)])
def test_matched_filter_follows_the_closed_form(ds, pfa, exact):
    result = mcsim.pd_at(ds.sel(detector="matched_filter", snr=16), pfa)
    assert abs(result.pd - exact) < 4 * np.sqrt(exact * (1 - exact) / 60000)
    assert float(result.threshold) == pytest.approx(4 * stats.norm.isf(pfa) - 8, abs=1e-4)


@pytest.mark.parametrize("pfa", [1e-4, 1e-6, 1e-9])
def test_energy_tail_is_chi_square(ds, pfa):
    result = mcsim.pd_at(ds.sel(detector="energy", snr=16), pfa)
    true, high, low = (
        stats.chi2.logsf(result["threshold" + end], ds.sizes["time"])
        for end in ("", "_low", "_high")
    )
    error = (high - low) / 4
    assert error < 0.1
    assert abs(true - np.log(pfa)) < 4 * error


def test_tail_agrees_with_brute_force(ds, run, short):
    threshold = float(mcsim.pd_at(ds.sel(detector="spectrogram", snr=16), 1e-4).threshold)
    brute = run(
        short | {"detectors": {"spectrogram": short["detectors"]["spectrogram"]}}, trials=500_000
    )
    count = int((brute.score.sel(hypothesis=0) > threshold).sum())
    assert abs(count - 150) < 4 * np.hypot(np.sqrt(150), 150 * 0.05)


def test_curves_reach_further_and_survive_selection(ds):
    curves = mcsim.roc(ds)
    assert curves.pfa[0] == 1e-9
    assert (curves.pd.diff("pfa") >= 0).all()
    assert ((curves.pd_low <= curves.pd) & (curves.pd <= curves.pd_high)).all()
    assert ds.tail_threshold.sel(detector="energy").notnull().any("tail_pfa").sum() == POOLED_RUNS
    assert mcsim.pd_at(ds.sel(draw=1), 1e-8).pd.notnull().all()
    assert mcsim.pd_at(ds, 1e-8, by="draw").pd.notnull().all()
    with pytest.raises(mcsim.InputError, match="min_pfa = 1e-10"):
        mcsim.pd_at(ds, 1e-10)


def test_physical_levels_hold_the_rate_in_each_ocean(run, short):
    changes = {"snr": None, "source__level": {"mean": 141, "uniform": 5}, "noise__level": 60}
    ds = run(short, **changes, min_pfa=1e-5, trials=4000, detectors__energy=None)
    result = mcsim.pd_at(ds, 1e-5)
    d = ds.detection_index.sel(detector="matched_filter").values
    exact = stats.norm.sf(stats.norm.isf(1e-5) - d).mean()
    assert 0.1 < exact < 0.99
    assert float(result.pd.sel(detector="matched_filter")) == pytest.approx(
        exact, abs=4 * 0.5 / np.sqrt(12000)
    )
    np.testing.assert_allclose(
        result.pd, mcsim.pd_at(ds, 1e-5, by="draw").pd.mean("draw"), atol=1e-3
    )
