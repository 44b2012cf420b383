"""Adding likelihood ratios without leaving the log domain."""

import numpy as np

from mcsim.arrays import Array
from mcsim.kernels import exp, f32, log, reduction


def log_sum(log_ratios: Array) -> Array:
    """ln Σₖ exp(log_ratios[trial, k])."""
    if log_ratios.shape[1] == 1:
        return log_ratios[:, 0]
    log_ratios = np.ascontiguousarray(log_ratios, f32)
    return _log_sum(log_ratios, log_ratios.max(axis=1))


@reduction
def _log_sum(log_ratios: Array, largest: Array) -> Array:
    sums = np.empty(len(log_ratios), f32)
    for trial in range(len(log_ratios)):
        total, top = f32(0), largest[trial]
        for k in range(log_ratios.shape[1]):
            total += exp(log_ratios[trial, k] - top)
        sums[trial] = top + log(total)
    return sums
