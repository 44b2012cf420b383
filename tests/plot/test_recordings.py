import io

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import mcsim
from mcsim.errors import InputError
from mcsim.plot.recordings import goodness_of_fit, recording
from tests.recordings.sounds import noise, with_snaps

AUDIO = with_snaps(noise(2), [0.505, 1.505])


def test_a_stretch_shows_its_snap_in_every_panel():
    before, figure, name = pyplot.get_fignums(), Figure(), r"$\x$ <b>"
    scores = {name: mcsim.scan(AUDIO, sample_rate=48_000)}
    axes = recording(AUDIO[48_000:], 48_000, scores, figure.subplots(3), start=1)
    figure.savefig(io.BytesIO())
    for axis in (axes[0], axes[2]):
        time, value = axis.lines[0].get_data()
        assert time[np.argmax(value)] == pytest.approx(1.505, abs=1e-3) and min(time) >= 1
    mesh = axes[1].collections[0]
    loudest = mesh.get_array().mean(axis=0).argmax()
    assert mesh.get_coordinates()[0, loudest, 0] == pytest.approx(1.505, abs=1e-3)
    assert axes[2].get_title("left") == name and pyplot.get_fignums() == before


def test_fit_has_a_panel_for_each_column_of_the_table():
    fit = mcsim.fit(AUDIO, sample_rate=48_000)
    axes = goodness_of_fit(fit)
    assert f"{float(fit['ks'][1, 1, 0]):.3f}" in axes[1, 0].lines[2].get_label()
    pyplot.close(axes[0, 0].figure)
    with pytest.raises(InputError, match="needs 4 axes"):
        goodness_of_fit(fit, Figure().subplots())
