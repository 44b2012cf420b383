from pathlib import Path

import numpy as np
import pytest

import mcsim
from mcsim.errors import InputError
from mcsim.recordings.grading import frame_spans
from mcsim.recordings.labels import labels_for
from mcsim.recordings.scanning import AudioWarning
from tests.recordings.sounds import noise, reef, with_sweep

RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)"
SEQUENCE = f"{RAVEN}\tBegin File\tFile Offset (s)\n1\tS\t1\t34.2\t34.7\tb.wav\t4.2\n"


@pytest.fixture
def table(tmp_path):
    def write(text):
        (tmp_path / "labels.txt").write_text(text, "utf-8")
        return tmp_path / "labels.txt"

    return write


def read(path, *names):
    found, _ = labels_for(path, [Path(name) for name in names or ["a.wav"]])
    return [labels.round(9).tolist() for labels in found]


def test_audacity(table):
    path = table('0.1\t0.2\t"snap\n\\\t2000.0\t9000.0\n0.3\t0.4\t\n0.58\t0.58\tpoint\n')
    assert read(path) == [[[0.1, 0.2], [0.3, 0.4], [0.58, 0.58]]]
    first, last = frame_spans(np.array(read(path)[0]), 0.01)
    assert (first.tolist(), last.tolist()) == ([10, 30, 58], [20, 40, 59])


def test_raven(table):
    views = "\n1\tWaveform 1\t1\t0.1\t0.2\n1\tSpectrogram 1\t1\t0.1\t0.2\n"
    assert read(table(RAVEN + views)) == [[[0.1, 0.2]]]
    assert read(table(RAVEN + "\n"), "a.wav", "b.wav") == [[], []]
    assert read(table(SEQUENCE), "a.wav", "b.wav") == [[], [[4.2, 4.7]]]
    assert read(table(SEQUENCE), "x/B.flac") == [[[4.2, 4.7]]]
    assert "b.wav" in labels_for(table(SEQUENCE), [Path("a.wav")])[1][0]


def test_paths_tell_equal_names_apart(table):
    path = table(SEQUENCE.replace("Begin File", "Begin Path").replace("b.wav", r"D:\sea\y\b.wav"))
    assert read(path, "x/b.wav", "y/b.wav") == [[], [[4.2, 4.7]]]
    with pytest.raises(InputError, match="several recordings are called"):
        read(table(SEQUENCE), "x/b.wav", "y/b.wav")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffReef, May\r\n\r\nBEGIN TIME (S);end time (s)\r\n1,5;2\r\n;\r\n",
        'end,note,begin\n"2","a, b","1.5"\n',
        "My labels\n1,500000\t2,000000\tsnap\n\n",
    ],
)
def test_as_people_save_them(table, text):
    assert read(table(text)) == [[[1.5, 2]]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0.1\t0.2\tok\n0.5\t0.4\tx\n", "line 2: begin '0.5', end '0.4'"),
        (RAVEN + "\n1\tS\t1\t0:01.5\t2\n", "line 2: begin '0:01.5'"),
        ("1,5,2,snap\n", "no header"),
        ("begin,end\n1,5,2,5\n", "line 2"),
        ("low\thigh\n100\t200\n", "not known"),
        ("Dear colleague", "holds no labels"),
        ("Begin Time (s),End Time (s),Begin File\n1,2,a.wav\n61,62,b.wav\n", "File Offset"),
    ],
)
def test_refusals(table, text, message):
    with pytest.raises(InputError, match=message):
        read(table(text))


def test_labels_without_names_fit_one_recording_only(table):
    with pytest.raises(InputError, match="which of the 2 recordings"):
        read(table("0.1\t0.2\t\n"), "a.wav", "b.wav")


def test_figures(table, tmp_path):
    labels = table("0.105\t0.105\n0.304\t0.306\n0.9\t0.9\n0.95\t0.95\n7\t8\n")
    with pytest.warns(AudioWarning, match="left out 1 labels beyond"):
        total = mcsim.detect(reef(tmp_path / "a.wav"), labels=labels).attrs["total"]
    score, marked = mcsim.scan(tmp_path / "a.wav").values, [10, 30, 90, 95]
    assert total["auc"] == pytest.approx(np.mean(score[marked, None] > np.delete(score, marked)))
    assert (total["precision"], total["recall"]) == (2 / 3, 2 / 4)
    with pytest.warns(AudioWarning, match="holds no labels"):
        none = mcsim.detect(tmp_path / "a.wav", labels=table(RAVEN)).attrs["total"]
    assert np.isnan(none["auc"]) and np.isnan(none["recall"]) and none["precision"] == 0


def test_figures_of_calls(table):
    audio = with_sweep(with_sweep(noise(20, 2000, pole=0.5), 5, size=0.03), 12, size=0.03)
    events = mcsim.detect(audio, "upcall", sample_rate=2000, labels=table("4.4\t5.6\n12.1\t12.1"))
    assert [events.attrs["total"][name] for name in ("auc", "precision", "recall")] == [1, 1, 1]
