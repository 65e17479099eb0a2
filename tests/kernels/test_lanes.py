"""The vector type against NumPy."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jointseg.kernels.exponentials import exp2, log2
from jointseg.kernels.lanes import any_lane, load, load_part, lowest, maximum, minimum, positions, store, total, where


@pytest.mark.parametrize(("dtype", "width", "registers"), [("f4", 8, 1), ("f4", 24, 3), ("f8", 20, 5)])
def test_vectors_of_any_type_and_width_compute_what_numpy_does(dtype, width, registers):
    @numba.njit
    def compute(rows, shape, out):
        a, b = load(rows, 0, shape), load(rows, (1, 0), shape)
        store(out, 0, 2 - a * b + positions(a))
        store(out, 1, where((a < b) & (a > 0), 0.5, b))
        store(out, (2, 0), maximum(a, b) - minimum(a, 3))
        return lowest(a), total(a), any_lane(a > 50), any_lane(b > 50)

    a, b = rows = np.random.default_rng(0).integers(-9, 10, (2, width)).astype(dtype)
    a[-1] = 99
    out = np.empty((3, width), dtype)
    assert compute(rows, (0,) * registers, out) == (a.min(), a.sum(), True, False)
    assert_array_equal(out[0], 2 - a * b + np.arange(width))
    assert_array_equal(out[1], np.where((a < b) & (a > 0), 0.5, b))
    assert_array_equal(out[2], np.maximum(a, b) - np.minimum(a, 3))


def test_a_partial_load_fills_the_other_lanes():
    out = np.empty(8, np.float32)
    numba.njit(lambda x, out: store(out, 0, load_part(x, (2,), 3, -1)))(np.arange(5, dtype=np.float32), out)
    assert out.tolist() == [2, 3, 4, -1, -1, -1, -1, -1]


def test_powers_and_logarithms_are_close_to_numpys():
    @numba.njit
    def compute(x, powers, logarithms):
        for row in range(len(x)):
            store(powers, row, exp2(0 - load(x, row)))
            store(logarithms, row, log2(load(x, row)))

    x = np.geomspace(1e-3, 99, 800, dtype=np.float32).reshape(-1, 8)
    powers, logarithms = np.empty_like(x), np.empty_like(x)
    compute(x, powers, logarithms)
    assert_allclose(powers, np.exp2(-x), rtol=1e-6)
    assert_allclose(logarithms, np.log2(x), atol=1e-6)


@pytest.mark.parametrize(
    "misuse",
    [lambda x: load(x[::2], 0), lambda x: load(x, 0) + load(x, 0, (0, 0)), lambda x: store(x, 0, load(x, 0) < 1)],
    ids=["strided array", "unequal widths", "other type"],
)
def test_misuse_does_not_compile(misuse):
    with pytest.raises(numba.TypingError):
        numba.njit(misuse)(np.zeros(32, np.float32))
