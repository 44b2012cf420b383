import numpy as np
import pytest
from scipy import stats

import mcsim
from mcsim.errors import InputError
from tests.detectors.snaps import paper
from tests.recordings.sounds import noise, with_snaps

MODELS = [stats.norm(), stats.laplace(scale=0.5**0.5), stats.dgamma(0.5, scale=2 / 3**0.5)]


def test_equals_scipy_on_the_literal_spectra(tmp_path):
    frames = np.arange(10, 200, 9)
    audio = with_snaps(noise(2, 16_000), frames / 100 + 0.005, 16_000)
    (tmp_path / "labels.txt").write_text("".join(f"{m / 100}\t{m / 100}\t\n" for m in frames))
    fit = mcsim.fit(audio, tmp_path / "labels.txt", sample_rate=16_000)
    spectra = np.array([e / np.sqrt(v) for e, v in paper.spectra_and_noise(audio, 160)])[:, 1:-1]
    assert [model.var() for model in MODELS] == pytest.approx([1, 1, 1])
    for hypothesis, chosen in enumerate([np.delete(spectra, frames, 0), spectra[frames]]):
        for part, values in enumerate([chosen.real.ravel(), chosen.imag.ravel()]):
            values /= np.sqrt(np.mean(values**2))
            expected = [stats.kstest(values, model.cdf).statistic for model in MODELS]
            assert fit["ks"][:, hypothesis, part].values == pytest.approx(expected, abs=3e-4)
    assert mcsim.fit(audio, sample_rate=16_000).equals(fit)


def test_gaussian_noise_has_no_h1_and_fits_the_gaussian():
    ks = mcsim.fit(noise(3), sample_rate=48_000)["ks"]
    assert ks.sel(hypothesis=1).isnull().all()
    assert (ks.sel(hypothesis=0, distribution="gaussian") < 0.01).all()
    assert (ks.sel(hypothesis=0, distribution="laplace") > 0.05).all()


def test_a_study_supplies_its_own_labels():
    study = mcsim.load("snapping_shrimp", {"sample_rate": 16_000, "ocean.draws": 1})
    fit = mcsim.fit(study)
    assert fit.attrs["labelled_by"] == "the simulation" and (fit["frames"] > 100).all()
    assert (fit["ks"].sel(hypothesis=0).idxmin("distribution") == "gaussian").all()


def test_silence_is_refused():
    with pytest.raises(InputError, match="no frame of sound"):
        mcsim.fit(np.zeros(48_000), sample_rate=48_000)
