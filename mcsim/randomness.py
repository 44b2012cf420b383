"""Random numbers keyed by coordinates, never by the order of execution."""

import hashlib
import math

import numpy as np

from mcsim.arrays import Array
from mcsim.kernels import cos_turns, f32, i32, kernel, log, sin_turns

_PAIRS_PER_PASS = 8192  # the raw bits stay in the cache


def generator(seed: int, *coordinates: str | int) -> np.random.Generator:
    """The independent stream at (seed, purpose, draw, tile, ...)."""
    key = hashlib.sha256("/".join(map(str, (seed, *coordinates))).encode()).digest()
    return np.random.Generator(np.random.PCG64DXSM(int.from_bytes(key)))


def normal(rng: np.random.Generator, *shape: int) -> Array:
    """Standard normal float32 deviates: NumPy's bits through a vectorised Box-Muller transform."""
    size = math.prod(shape)
    deviates = np.empty(size + size % 2, np.float32)
    for start in range(0, size, 2 * _PAIRS_PER_PASS):
        part = deviates[start : start + 2 * _PAIRS_PER_PASS]
        _box_muller(rng.bit_generator.random_raw(len(part) // 2), part)
    return deviates[:size].reshape(shape)


@kernel
def _box_muller(bits: Array, out: Array) -> None:
    """40 bits set the radius, which so reaches 7.5 σ, and 24 the angle."""
    pairs = len(bits)
    first, second = out[:pairs], out[pairs:]
    for i in range(pairs):
        coarse = f32(i32(bits[i] >> np.uint64(40)))
        fine = f32(i32((bits[i] >> np.uint64(24)) & np.uint64(0xFFFF))) + f32(0.5)
        uniform = (coarse + fine * f32(2.0**-16)) * f32(2.0**-24)
        radius = np.sqrt(abs(f32(2) * log(uniform)))
        turns = (f32(i32(bits[i] & np.uint64(0xFFFFFF))) - f32(2.0**23)) * f32(2.0**-24)
        first[i] = radius * cos_turns(turns)
        second[i] = radius * sin_turns(turns)
