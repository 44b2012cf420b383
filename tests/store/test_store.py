"""The store's contract, resuming, and extending."""

import json
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
import zarr
from hypothesis import given
from hypothesis import strategies as st

import mcsim
from mcsim.execution import graph, runner
from mcsim.store import blocking, description
from mcsim.store.location import Folder
from tests.scenarios import files

MEAN = {"kind": "stft", "knowledge": "mean"}


@pytest.fixture
def store(client, small, tmp_path):
    mcsim.run(small, tmp_path / "store.zarr", client=client)
    return tmp_path / "store.zarr"


@pytest.fixture
def written(monkeypatch):
    """The keys that are written from here on. The test's workers are threads of this process."""
    keys, put = [], Folder.put
    monkeypatch.setattr(
        Folder, "put", lambda self, key, *a, **k: (keys.append(key), put(self, key, *a, **k))[1]
    )
    return keys


def with_detectors(scenario, **detectors):
    return scenario | {"detectors": detectors | scenario["detectors"]}


def interrupted(monkeypatch, *arguments, **options):
    """A run that stops with every score written and nothing published."""

    def compute(*arguments):
        graph.compute(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(runner, "compute", compute)
        mcsim.run(*arguments, **options)


def test_contract(run):
    sweep = {
        "receiver.range": [500, 3000],
        "detectors.correlation.bandwidth": [10, 15],
        "season": {"winter": {"ocean.sound_speed": 1480}, "summer": {}},
    }
    ds = run("hudson_canyon", ocean__draws=2, trials=5, sweep=sweep)
    assert ds.score.dims == (
        "detector",
        "snr",
        "receiver_range",
        "detectors_correlation_bandwidth",
        "season",
        "hypothesis",
        "draw",
        "trial",
    )
    assert ds.score.dtype == np.float32
    assert ds.received.dims == ("receiver_range", "season", "draw", "time")
    assert ds.received_mean.dims == ("receiver_range", "season", "time")
    assert ds.received_bank.dims == ("receiver_range", "season", "member", "time")
    assert ds.drawn_ocean_sound_speed.dims == ("season", "draw", "depth")
    assert ds.drawn_seabed_sound_speed.dims == ("draw",)
    assert ds.knows_ocean.values.tolist() == [True, True, False, False, True, False, False, False]
    np.testing.assert_allclose(
        ds.window_start.sel(season="winter"), [500 / 1480, 3000 / 1480], atol=0.02
    )
    assert all(
        {"units", "long_name"} <= variable.attrs.keys() for variable in ds.variables.values()
    )
    assert json.loads(ds.attrs["scenario"])["detectors"]["stft_mean"]["window"] == 256
    assert json.loads(ds.attrs["versions"])["numpy"] == np.__version__


def test_plain_xarray_opens_it_without_a_warning(store):
    script = "import sys, xarray; print(xarray.open_zarr(sys.argv[1]).load().score.shape)"
    done = subprocess.run(
        [sys.executable, "-W", "error", "-c", script, store], capture_output=True, text=True
    )
    assert (done.stdout.strip(), done.stderr) == ("(2, 2, 2, 3, 60)", "")


def test_a_finished_store_computes_and_writes_nothing(store, small, written):
    mcsim.run(small, store, scheduler="tcp://127.0.0.1:1")
    assert written == []


@pytest.mark.parametrize(
    "key",
    [
        "score/c.1.0.0.0.0",
        "received/c.0.0",
        "received_bank/c.2.0",
        "snr/c.0",
        "score/zarr.json",
        "zarr.json",
        "run/layout.json",
    ],
)
@pytest.mark.parametrize("damage", ["flip", "cut", "delete"])
def test_damage_is_repaired_bit_for_bit(client, store, small, written, key, damage):
    before = files(store)
    content = bytearray(before[key])
    content[0] ^= 1
    (store / key).write_bytes(content[: len(content) // 2] if damage == "cut" else content)
    if damage == "delete":
        (store / key).unlink()
    if key.startswith("score/c"):
        assert not mcsim.status(store).finished
    mcsim.run(small, store, client=client)
    assert files(store) == before
    assert [k for k in written if k.startswith("score/c")] == [key] * key.startswith("score/c")


@pytest.mark.parametrize("key", ["score/c.1.0.0.0.0", "snr/c.0", "detection_index/c.0.0.0"])
def test_lost_chunks_are_not_taken_for_results(store, key):
    (store / key).unlink()
    assert mcsim.status(store).damaged == 1
    with pytest.raises(mcsim.InputError, match="lost chunks"):
        mcsim.open_store(store)


def test_every_name_in_a_store_is_kept_from_sweeps(small):
    for name in description._MEANINGS:
        with pytest.raises(mcsim.InputError, match=r"already uses that name|cannot be swept"):
            mcsim.load(small | {"sweep": {name: {"a": {"source.duration": 0.2}}}})


def test_the_stored_scenario_is_the_one_that_ran(client, small, tmp_path):
    scenario = mcsim.load(small | {"sweep": {"ocean.truth": ["fresh", "bank"]}})
    mcsim.run(scenario, tmp_path / "s", client=client)
    assert runner.stored_scenario(tmp_path / "s").points == scenario.points


def test_nan_in_a_valid_chunk_is_recomputed(client, store, small):
    before = files(store)
    zarr.open_array(store / "score", mode="r+")[0, 0, 0, 0, 5] = np.nan
    mcsim.run(small, store, client=client)
    assert files(store) == before


def test_extension_changes_no_stored_score_and_repeats_no_propagation(
    client, run, store, small, written
):
    before = files(store)
    more = with_detectors(small, mean=MEAN) | {"trials": 700}
    ds = mcsim.run(more, store, client=client)
    assert not [
        key for key in written if key.startswith(("run/oceans", "received/c", "received_bank/c"))
    ]
    assert not [key for key in written if key.startswith("score/c") and key in before]
    assert ds.detector.values.tolist() == ["matched_filter", "spectrogram", "mean"]
    assert ds.score.equals(run(more).score.sel(detector=ds.detector))
    assert mcsim.status(store).finished


def test_a_bank_and_a_tail_can_be_added_later(client, run, small, tmp_path):
    small = small | {"ocean": {"draws": 3, "bank": 4}}
    first = mcsim.run(
        small | {"detectors": {"matched_filter": {"kind": "matched_filter"}}},
        tmp_path / "s",
        client=client,
    )
    assert "received_bank" not in first
    more = small | {"min_pfa": 1e-3}
    xr.testing.assert_equal(mcsim.run(more, tmp_path / "s", client=client), run(more))


def test_an_interrupted_extension_leaves_the_old_results(monkeypatch, client, run, store, small):
    old = xr.open_zarr(store).load()
    interrupted(
        monkeypatch, with_detectors(small, extra=MEAN) | {"trials": 700}, store, client=client
    )
    xr.testing.assert_identical(xr.open_zarr(store).load(), old)
    state = mcsim.status(store)
    assert state.readable and not state.finished
    assert mcsim.open_store(store, partial=True).sizes["trial"] == 700
    # It can also be given up for another.
    other = with_detectors(small, extra={"kind": "energy"})
    ds = mcsim.run(other, store, client=client)
    assert ds.score.equals(run(other).score.sel(detector=ds.detector))


def test_an_unfinished_store_is_never_taken_for_a_finished_one(
    monkeypatch, client, small, tmp_path
):
    store = tmp_path / "store.zarr"
    interrupted(monkeypatch, small, store, client=client)
    (store / "score/c.1.0.0.0.0").unlink()
    with pytest.raises((FileNotFoundError, ValueError)):
        xr.open_zarr(store)
    with pytest.raises(mcsim.InputError, match=f"unfinished.*mcsim run {store}"):
        mcsim.open_store(store)
    assert mcsim.status(store).fraction == 0.5
    table = mcsim.summary(mcsim.open_store(store, partial=True))
    assert table.partial.all()
    assert table.groupby("detector").auc.count().to_dict() == {
        "matched_filter": 2,
        "spectrogram": 0,
    }


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seed": 8, "source.duration": 0.2}, "seed: 7 in the store, 8 now\n  source.duration"),
        ({"trials": 10}, "trials: 60 in the store, 10 now"),
        ({"detectors.spectrogram.hop": 64}, "detectors.spectrogram.hop: 128"),
        ({"detectors.matched_filter": None}, "detectors.matched_filter: in the store, but not"),
        ({"snr": [4, 16, 25]}, "snr"),
        ({"sweep.source.duration": [0.2, 0.256]}, "sweep"),
    ],
    ids=str,
)
def test_any_other_change_is_refused(store, small, changes, message):
    before = files(store)
    with pytest.raises(mcsim.InputError, match=message):
        mcsim.run(mcsim.load(small, changes), store)
    assert files(store) == before


def test_an_edited_input_file_is_refused(client, small, tmp_path):
    path, responses = tmp_path / "r.npy", np.load(small["propagation"]["file"])
    scenario = small | {"propagation": {"engine": "measured", "file": str(path)}}
    np.save(path, responses)
    mcsim.run(scenario, tmp_path / "s", client=client)
    np.save(path, 2 * responses)
    with pytest.raises(mcsim.InputError, match=r"propagation.file: .*r.npy has been edited"):
        mcsim.run(scenario, tmp_path / "s")


def test_other_folders_are_never_overwritten(small, tmp_path):
    (tmp_path / "thesis").mkdir()
    (tmp_path / "thesis" / "draft.tex").write_text("precious")
    xr.Dataset({"score": ("x", [1])}).to_zarr(tmp_path / "other.zarr", consolidated=False)
    before = files(tmp_path)
    for target in ("thesis", "other.zarr", "thesis/draft.tex", "thesis/draft.tex/inside"):
        with pytest.raises(mcsim.InputError, match="is not"):
            mcsim.run(small, tmp_path / target)
    assert files(tmp_path) == before


def test_a_newer_format_is_refused_by_name(store, small):
    root = json.loads((store / "zarr.json").read_text())
    root["attributes"]["format_version"] = 2
    (store / "zarr.json").write_text(json.dumps(root))
    for use in (mcsim.open_store, mcsim.status, lambda store: mcsim.run(small, store)):
        with pytest.raises(mcsim.InputError, match="format version 2"):
            use(store)


def test_oversized_sweeps_are_refused_with_their_size(monkeypatch, small, tmp_path):
    with pytest.raises(mcsim.InputError, match=r"24,000,000,000,000 scores \(96.0 TB\)"):
        mcsim.run(small | {"trials": 1e12}, tmp_path / "s")
    monkeypatch.setattr(Folder, "free_bytes", lambda self: 1e6)
    with pytest.raises(mcsim.InputError, match=r"needs about 9\d.\d MB.*1.0 MB free"):
        mcsim.run(small | {"trials": 1e6}, tmp_path / "s")
    assert not (tmp_path / "s").exists()


@pytest.mark.parametrize(
    "url", ["s3://key:secret@bucket/s.zarr", "s3://bucket/s.zarr?token=secret"]
)
def test_credentials_in_a_url_are_refused_unechoed(small, url):
    with pytest.raises(mcsim.InputError) as caught:
        mcsim.run(small, url)
    assert "secret" not in str(caught.value)


@given(st.integers(1, 10**7), st.integers(1, 3000), st.integers(1, 30), st.integers(1, 12))
def test_blocks_are_whole_tiles_of_bounded_size(trials, draws, levels, ranges):
    changes = {
        "trials": trials,
        "ocean.draws": draws,
        "snr": range(1, levels + 1),
        "sweep.receiver.range": range(100, 100 + ranges),
    }
    size = blocking.choose_blocking(mcsim.load("hudson_canyon", changes), [2304] * ranges)
    assert size.trials % 256 == 0 and size.trials < trials + 256
    assert 1 <= size.draws <= draws and 1 <= size.points[0] <= ranges
    assert 8 * 8 * levels * size.points[0] * size.draws * size.trials <= 2**26
