"""Changing the sample rate, with no delay and flat to 91% of the lower Nyquist frequency."""

from collections.abc import Iterable, Iterator

import numpy as np

from mcsim.arrays import Array


def resample(blocks: Iterable[Array], from_rate: float, to_rate: float) -> Iterator[Array]:
    """A float32 stream at another rate."""
    if from_rate == to_rate:
        yield from blocks
        return
    import soxr

    resampler = soxr.ResampleStream(from_rate, to_rate, 1)
    for block in blocks:
        yield resampler.resample_chunk(block)
    yield resampler.resample_chunk(np.empty(0, np.float32), last=True)


def resample_rows(rows: Array, from_rate: float, to_rate: float) -> Array:
    """Each row of (row, sample) as `resample` would give it."""
    import soxr

    rows = rows.astype(np.float32, copy=False)
    return rows if from_rate == to_rate else soxr.resample(rows.T, from_rate, to_rate).T
