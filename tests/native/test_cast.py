"""The native dtype conversions against NumPy's."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from native.support import LARGE, SMALL, any_layout, assert_matches_twin

from lucid._backend.twins.cast import cast, narrow_to_bits, to_float32, to_float64, widen_bits

pytestmark = pytest.mark.usefixtures("isa")

HALVES = [np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)]
OTHERS = [np.dtype(code) for code in ("?", "u1", "i4", "i8", "f8")]
EVERY_HALF = np.arange(1 << 16, dtype=np.uint16)


@pytest.mark.parametrize("half", HALVES, ids=str)
def test_every_16_bit_number_widens_exactly(half):
    got = assert_matches_twin(widen_bits, EVERY_HALF, half != np.float16, rtol=0, atol=0)
    assert np.array_equal(np.signbit(got), EVERY_HALF >= 0x8000)


@pytest.mark.parametrize("half", HALVES, ids=str)
def test_narrowing_rounds_to_nearest_even(rng, half):
    with np.errstate(all="ignore"):
        exact = EVERY_HALF.view(half).astype(np.float64)
        ties = np.append((exact[1:] + exact[:-1]) / 2, 65520).astype(np.float32)
        near = [np.nextafter(ties, np.float32(end)) for end in (-np.inf, np.inf)]
        any_bits = rng.integers(0, 2**32, 20_000, np.uint32).view(np.float32)
        x = np.concatenate([exact.astype(np.float32), ties, *near, any_bits])
        got, expected = narrow_to_bits(x, half != np.float16), x.astype(half).view(np.uint16)
        assert np.isnan(got.view(half).astype(np.float32)[np.isnan(x)]).all()
    assert np.array_equal(got[~np.isnan(x)], expected[~np.isnan(x)])


def test_float64_rounds_to_float16_once(rng):
    with np.errstate(all="ignore"):
        exact = EVERY_HALF.view(np.float16).astype(np.float64)
        ties = np.append((exact[1:] + exact[:-1]) / 2, [65520, 1e300, 1e-300])
        near = [np.nextafter(ties, end) for end in (-np.inf, np.inf)]
        x = np.concatenate([exact, ties, *near, rng.standard_normal(999)])
        assert_matches_twin(narrow_to_bits, x[~np.isnan(x)], False)
        assert np.array_equal(np.isnan(cast(x, np.float16)), np.isnan(x))


@pytest.mark.parametrize("shape", SMALL + LARGE[:4], ids=str)
def test_other_dtypes_in_any_layout(rng, shape):
    values = rng.integers(-(2**62), 2**62, shape) >> rng.integers(0, 63, shape)
    for dtype in OTHERS:
        x = any_layout(rng, np.asarray(values).astype(dtype))
        assert_matches_twin(to_float32, x, rtol=0, atol=0)
    assert_matches_twin(to_float64, any_layout(rng, rng.random(shape, np.float32)), rtol=0, atol=0)


def test_cast_chooses_the_right_kernel_and_keeps_the_layout(rng):
    values = np.moveaxis(rng.integers(0, 100, (4, 9, 9, 5)), -1, 1)
    for before, after in itertools.product([np.dtype(np.float32), *HALVES, *OTHERS], repeat=2):
        x = values.astype(before)
        got, expected = cast(x, after), x.astype(after)
        assert (got.dtype, got.strides) == (expected.dtype, expected.strides)
        assert np.array_equal(got, expected)
        assert not np.shares_memory(got, x)
