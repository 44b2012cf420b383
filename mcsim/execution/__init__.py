"""Running a scenario on Dask."""

from mcsim.execution.clusters import connect
from mcsim.execution.runner import run

__all__ = ["connect", "run"]
