"""What a user may give as audio and as a detector."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from mcsim.arrays import Array
from mcsim.audio import Reader, open_audio
from mcsim.audio.reader import BLOCK, check_channel, check_finite
from mcsim.detectors.snaps import SNAP_DETECTORS, SnapDetector
from mcsim.detectors.upcall import Upcall
from mcsim.errors import InputError, suggest

SUFFIXES = {".wav", ".wave", ".flac", ".aif", ".aiff", ".aifc", ".rf64"}

Audio = str | os.PathLike[str] | Array
Scanner = SnapDetector | Upcall
DetectorChoice = str | Mapping[str, Any] | Scanner

KINDS: dict[str, type[Scanner]] = {
    part.model_fields["kind"].default: part for part in (*SNAP_DETECTORS, Upcall)
}


def choose_detector(choice: DetectorChoice) -> Scanner:
    """From a kind, a table as in a scenario, or the detector itself."""
    if isinstance(choice, SnapDetector | Upcall):
        return choice
    table = (
        dict(choice) if isinstance(choice, Mapping) else {"kind": getattr(choice, "kind", choice)}
    )
    kind = str(table.get("kind"))
    if kind not in KINDS:
        raise InputError(f"{kind!r} is not a detector for recordings. {suggest(kind, KINDS)}")
    try:
        return KINDS[kind].model_validate(table)
    except ValidationError as error:
        from mcsim.scenario.messages import explain

        raise InputError(f"{kind}: {explain(error, KINDS[kind])}") from None


class Samples:
    """An array, (sample) or (sample, channel), that is read like a file."""

    name, damage = "the audio", ""

    def __init__(self, audio: Any, sample_rate: float | None, channel: int) -> None:
        if sample_rate is None or not 0 < sample_rate < np.inf:
            raise InputError(f"sample_rate = {sample_rate}: an array needs its rate, in Hz.")
        samples = np.asarray(audio)
        samples = samples[:, None] if samples.ndim == 1 else samples
        if samples.dtype.kind not in "fiu" or samples.ndim != 2 or len(samples) < samples.shape[1]:
            raise InputError(
                f"the audio is {samples.dtype} of shape {np.shape(audio)}. It must be real "
                "numbers of shape (sample,) or (sample, channel)."
            )
        self.sample_rate, self.channels, self.samples_read = float(sample_rate), samples.shape[1], 0
        check_channel(channel, self.channels, self.name)
        self._samples = samples[:, channel - 1]

    def blocks(self) -> Iterator[Array]:
        for start in range(0, len(self._samples), BLOCK):
            block = np.ascontiguousarray(self._samples[start : start + BLOCK], np.float32)
            check_finite(block, self.name, self.sample_rate, start)
            self.samples_read += len(block)
            yield block


Source = Reader | Samples


def is_path(audio: Any) -> bool:
    return isinstance(audio, str | os.PathLike)


def open_source(
    audio: Any, sample_rate: float | None, channel: int | None
) -> AbstractContextManager[Source]:
    channel = 1 if channel is None else channel
    if not is_path(audio):
        return nullcontext(Samples(audio, sample_rate, channel))
    if sample_rate is not None:
        raise InputError(f"sample_rate is for arrays: {audio} states its own.")
    return open_audio(Path(audio).expanduser(), channel)


def check_rate(detector: Scanner, source: Source) -> None:
    try:
        detector.check(source.sample_rate)
    except InputError as error:
        raise InputError(f"{source.name}: {error}") from None


def sound_files(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """The files named, and the sound files in and below the folders named, each once."""
    found: dict[Path, Path] = {}
    for path in (Path(name).expanduser() for name in paths):
        files = [path]
        if path.is_dir():
            below = (file for file in path.rglob("*") if file.suffix.lower() in SUFFIXES)
            # macOS leaves a "._" twin of each file on memory cards.
            files = sorted(f for f in below if not f.name.startswith("._") and not f.is_dir())
            if not files:
                raise InputError(f"{path} holds no WAV, FLAC or AIFF file.")
        for file in files:
            found.setdefault(file.resolve(), file)
    return list(found.values())
