"""The detector interface: prepare once from what may be known, then score batches."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar, Literal, Protocol

import numpy as np

from mcsim.arrays import Array
from mcsim.audio import Sound
from mcsim.detectors.batch import Batch
from mcsim.parameters import Part, parameter

Knowledge = Literal["matched", "uncertain", "mean"]

Scorer = Callable[[Batch, float], Array]
"""(batch, amplitude) -> one score per row. The call, if present, is amplitude × a template."""


@dataclass(frozen=True)
class Briefing:
    """All that a detector is told. A detector with no `knowledge` gets no templates."""

    sample_rate: float
    length: int
    """Samples in a trial."""
    whiten: Callable[[Sound], Sound] = lambda sound: sound
    """Makes the noise white with unit variance."""
    templates: Array = field(default_factory=lambda: np.empty((0, 0)))
    """Equally likely received calls (template, sample), already whitened."""
    delays: int = 1
    """The call starts 0 to delays - 1 samples later than its template, all equally likely."""
    unknown_phase: bool = False
    calls_differ: bool = False
    """Whether the call changes from trial to trial, in time, phase or shape."""


class Detector(Part):
    """Declares a detector's parameters. Each subclass has its own literal `kind`."""

    needs_call: ClassVar[bool] = False
    """It looks for a call in a window, so it has no meaning for a stream of snaps."""

    @property
    def told(self) -> Knowledge | None:
        """Which oceans its templates come from."""
        return None

    def check(self, sample_rate: float) -> None:
        """Raise InputError if it cannot work at this sample rate."""

    @abstractmethod
    def prepare(self, briefing: Briefing) -> Scorer:
        """The scorer must be safe to call from several threads."""

    def cost(self, templates: int) -> float:
        """Rough nanoseconds per sample scored. It sizes blocks and estimates run time."""
        return 1.0

    def linear_energy(self, briefing: Briefing) -> float | None:
        """d² at unit amplitude if the score is N(-d²/2, d²) in Gaussian noise, else None."""
        return None


class Stream(Protocol):
    """A detector at work on one recording. Scores do not depend on how it is cut into reads."""

    def push(self, samples: Array) -> Array:
        """The scores of the frames that these samples complete."""


class FrameDetector(Detector):
    """Scores each frame of a continuous stream, from the audio up to that frame's end.

    Its scorer takes a batch of one row, the stream, and returns one score per whole frame.
    """

    frame: float = parameter("Time between decisions", "s", 0.01, ge=0.002, le=1)

    def frame_length(self, sample_rate: float) -> int:
        return round(self.frame * sample_rate)

    @abstractmethod
    def open(self, sample_rate: float) -> Stream: ...

    def prepare(self, briefing: Briefing) -> Scorer:
        return lambda batch, _: self.open(briefing.sample_rate).push(batch.audio[0])
