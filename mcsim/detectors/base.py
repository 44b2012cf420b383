"""The detector interface: prepare once from what may be known, then score batches."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple, Protocol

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


class Workload(NamedTuple):
    """The sizes that set a detector's time and memory."""

    templates: int
    delays: int
    trials: int
    """Rows in a batch."""


class ScoreError(Exception):
    """A scorer failed, on one `row` of the batch if that is known."""

    def __init__(self, message: str, row: int | None = None) -> None:
        super().__init__(message)
        self.row = row


class Detector(Part):
    """Declares a detector's parameters. Each subclass has its own literal `kind`."""

    if TYPE_CHECKING:
        kind: str

    needs_call: ClassVar[bool] = False
    """It looks for a call in a window, so it has no meaning for a stream of snaps."""
    knows_call: ClassVar[bool] = False
    """It is the bound, which may look at each trial's call."""
    coherent: ClassVar[bool] = False
    """With one known template its score is A x·y - A² y·y/2, and `linear_energy` gives y·y."""

    @property
    def told(self) -> Knowledge | None:
        """Which oceans its templates come from."""
        return None

    def check(self, sample_rate: float) -> None:
        """Raise InputError if it cannot work at this sample rate."""

    @abstractmethod
    def prepare(self, briefing: Briefing) -> Scorer:
        """The scorer must be safe to call from several threads."""

    def shortest_window(self, sample_rate: float) -> int:
        """The fewest samples that it can score."""
        return 1

    def cost(self, workload: Workload) -> float:
        """Rough nanoseconds per sample scored. It sizes blocks and estimates run time."""
        return 1.0

    def memory(self, workload: Workload) -> float:
        """Rough bytes per sample of the window."""
        return 40 * workload.templates + 8 * workload.trials

    def linear_energy(self, briefing: Briefing) -> float:
        raise NotImplementedError


class Informed(Detector):
    """A detector that is told something of the ocean."""

    knowledge: Knowledge = parameter(
        "Its templates come from the true ocean, from each ocean of the bank, or from the mean one",
        default="matched",
    )

    @property
    def told(self) -> Knowledge:
        return self.knowledge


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
