"""Scanning recordings, beside the plain scripts of `plain_scans`, on one core."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import lfilter

import mcsim
from benchmarks import plain_scans
from benchmarks.harness import Row, best_of, run_process

SNAP_RATE, CALL_RATE = 100_000, 2000
_DETECT = (sys.executable, "-m", "mcsim", "detect")


def rows(folder: Path) -> Iterator[Row]:
    reef, bay, short = folder / "reef.wav", folder / "bay.wav", folder / "short.wav"
    _write(short, SNAP_RATE, 20)
    _write(reef, SNAP_RATE, 600)
    for kind in ("lp_laplace", "transient", "lp_cfar", "power"):
        yield _scan(kind, reef, 600, short, 20)
    _write(short, CALL_RATE, 300)
    _write(bay, CALL_RATE, 3600)
    yield _scan("upcall", bay, 3600, short, 300)
    _write(reef, SNAP_RATE, 3600)
    for kind, path in (("lp_laplace", reef), ("transient", reef), ("upcall", bay)):
        seconds, peak = run_process([*_DETECT, path, "--detector", kind, "--out", folder / "e.txt"])
        yield Row(f"detect {kind}, 1 h at {_kilohertz(path)}", seconds, None, peak, note="process")
    reef.unlink()


def _scan(kind: str, path: Path, seconds: float, short: Path, short_seconds: float) -> Row:
    """Both read their file. The baseline holds all of it in memory, so it gets a shorter one."""
    mcsim.scan(short, kind)
    ours = best_of(2, lambda: mcsim.scan(path, kind)) / seconds
    plain = best_of(2, lambda: getattr(plain_scans, kind)(*soundfile.read(short))) / short_seconds
    note = f"{1 / ours:,.0f}× real time; baseline {1 / plain:,.0f}×"
    return Row(
        f"scan {kind}, 1 h at {_kilohertz(path)}", 3600 * ours, 3600 * plain, None, note=note
    )


def _kilohertz(path: Path) -> str:
    return f"{soundfile.info(path).samplerate / 1000:g} kHz"


def _write(path: Path, rate: int, seconds: int) -> None:
    """16-bit coloured noise with a click in every 5,000 samples: 20 s of it, over and over."""
    rng = np.random.default_rng(0)
    audio = rng.standard_normal(20 * rate)
    audio[rng.integers(len(audio), size=len(audio) // 5000)] += 30
    piece = (lfilter([1], [1, -0.9], audio) * 300).astype(np.int16)
    with soundfile.SoundFile(path, "w", rate, 1, "PCM_16") as file:
        for _ in range(seconds // 20):
            file.write(piece)
