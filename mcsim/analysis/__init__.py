"""ROC curves and what follows from them, with intervals. It reads only an xarray Dataset."""

from mcsim.analysis.comparison import compare
from mcsim.analysis.curves import analytic_roc, auc, pd_at, roc
from mcsim.analysis.ranges import detection_range
from mcsim.analysis.ranking import rank_auc
from mcsim.analysis.snr import required_snr
from mcsim.analysis.table import summary

__all__ = [
    "analytic_roc",
    "auc",
    "compare",
    "detection_range",
    "pd_at",
    "rank_auc",
    "required_snr",
    "roc",
    "summary",
]
