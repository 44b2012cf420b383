"""Detectors at work on recordings: scores, events, label tables and goodness of fit."""

from mcsim.recordings.fitting import fit
from mcsim.recordings.scanning import scan
from mcsim.recordings.survey import detect

__all__ = ["detect", "fit", "scan"]
