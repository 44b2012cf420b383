"""What is to be detected: calls, recorded clips and snaps."""

from mcsim.sources.base import Call, Source
from mcsim.sources.polynomial import PolynomialPhase
from mcsim.sources.recording import RecordedCall
from mcsim.sources.snaps import Snaps

SOURCES = (PolynomialPhase, RecordedCall, Snaps)

__all__ = ["SOURCES", "Call", "Snaps", "Source"]
