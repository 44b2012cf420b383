"""Right-whale upcalls of unknown shape, in noise of unknown spectrum."""

from mcsim.detectors.upcall.detector import Upcall

__all__ = ["Upcall"]
