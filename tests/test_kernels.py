import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import i0e

from mcsim import kernels
from mcsim.randomness import LANES, generator, next_bits, normal, seed_lanes


def floats(low, high):
    return st.floats(float(np.float32(low)), float(np.float32(high)), width=32).map(np.float32)


@given(floats(1e-30, 1e30))
def test_log(x):
    assert kernels.log(x) == pytest.approx(np.log(float(x)), rel=3e-7, abs=1e-7)


@given(floats(-80, 80))
def test_exp(x):
    assert kernels.exp(x) == pytest.approx(np.exp(float(x)), rel=5e-7 * (1 + abs(float(x)) / 4))


@given(floats(-0.75, 0.75))
def test_sine_and_cosine(turns):
    assert kernels.sin_turns(turns) == pytest.approx(np.sin(2 * np.pi * float(turns)), abs=4e-7)
    assert kernels.cos_turns(turns) == pytest.approx(np.cos(2 * np.pi * float(turns)), abs=4e-7)


@given(floats(0, 40) | floats(0, 1e20))
def test_log_i0(u):
    x = 2 * np.sqrt(float(u))
    assert kernels.log_i0(u) == pytest.approx(np.log(i0e(x)) + x, rel=3e-7, abs=2e-6)


def test_each_lane_is_numpys_sfc64():
    states, bits = seed_lanes(generator(0)), np.empty(LANES, np.uint64)
    reference = np.random.SFC64()
    reference.state = reference.state | {"state": {"state": states[:, 77].copy()}}
    for expected in reference.random_raw(5):
        next_bits(states, bits)
        assert bits[77] == expected


def test_normal_deviates_are_normal_and_independent():
    rows = normal(generator(1, "test"), 1000, 4096).astype(float)
    assert stats.kstest(rows.ravel(), "norm").pvalue > 1e-3
    expected = 2 * stats.norm.sf(4) * rows.size
    assert abs(np.sum(abs(rows) > 4) - expected) < 4 * np.sqrt(expected)
    flat = rows.ravel()
    for lag in (1, LANES, 2 * LANES):  # the next lane, Box-Muller's partner, the next step
        for power in (1, 2):
            assert abs(np.corrcoef(flat[:-lag] ** power, flat[lag:] ** power)[0, 1]) < 4 / np.sqrt(
                flat.size
            )


@given(st.integers(0, 2**63), st.integers(0, 99), st.integers(1, 99))
def test_streams_are_keyed_by_their_coordinates(seed, draw, size):
    own = normal(generator(seed, "noise", draw, 1), size)
    assert np.array_equal(own, normal(generator(seed, "noise", draw, 1), size))
    assert not np.array_equal(own, normal(generator(seed, "noise", draw, 2), size))
    assert not np.array_equal(own, normal(generator(seed, "noise", 10 * draw + 1), size))
