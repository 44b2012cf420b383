"""Detectors of snaps: those of Park, Seok and Hong, and `transient`."""

from mcsim.detectors.snaps.chain import SnapDetector
from mcsim.detectors.snaps.power import LpCfar, Power
from mcsim.detectors.snaps.ratios import LpGamma, LpGaussian, LpLaplace
from mcsim.detectors.snaps.transient import Transient

SNAP_DETECTORS = (Power, LpCfar, LpGaussian, LpLaplace, LpGamma, Transient)

__all__ = [
    "SNAP_DETECTORS",
    "LpCfar",
    "LpGamma",
    "LpGaussian",
    "LpLaplace",
    "Power",
    "SnapDetector",
    "Transient",
]
