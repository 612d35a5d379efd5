"""The Fourier kernel against its twin, and long or prime lengths against NumPy."""

import numpy as np
import pytest
from native.support import any_layout, assert_matches_twin

from lucid._backend.fourier import transform
from lucid._backend.twins.complex_numbers import as_pairs
from lucid._backend.twins.fourier import fourier

KINDS = ["fft", "ifft", "rfft", "irfft"]


@pytest.fixture(params=[np.float32, np.float64])
def dtype(request):
    return request.param


def noise(rng, shape, dtype, is_complex=True):
    values = rng.standard_normal(shape).astype(dtype)
    return values + 1j * rng.standard_normal(shape).astype(dtype) if is_complex else values


def signals(rng, kind, shape, axis, length, dtype):
    size = length // 2 + 1 if kind == "irfft" else length
    return noise(rng, (*shape[:axis], size, *shape[axis:]), dtype, kind != "rfft")


@pytest.mark.parametrize("kind", KINDS)
def test_the_kernel(isa, dtype, kind):
    rng, tolerance = np.random.default_rng(0), 20 * np.finfo(dtype).eps
    for length in (1, 2, 3, 4, 5, 6, 8, 14, 25, 48, 77, 127, 128, 360):
        roots = as_pairs(np.exp(-2j * np.pi * np.arange(length) / length)).astype(dtype)
        for shape, axis in [((), 0), ((0,), 1), ((37,), 1), ((37,), 0), ((3, 16), 1), ((16, 3), 2)]:
            x = any_layout(rng, signals(rng, kind, shape, axis, length, dtype))
            options = length**-0.5, float(rng.choice([0.5, 1])), bool(rng.integers(2))
            args = kind, x if kind == "rfft" else as_pairs(x), axis, roots, *options, ()
            assert_matches_twin(fourier, *args, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("length", [131, 262, 2187, 6000, 2 * 127 * 127, 9001], ids=str)
def test_long_and_prime_lengths(dtype, kind, length):
    rng = np.random.default_rng(1)
    for shape, axis, paired in [
        ((), 0, 1.0),
        ((2, 3), 1, 0.5),
        ((0,), 1, 1.0),
        ((2100,) * (length == 131), 0, 1.0),
    ]:
        x = signals(rng, kind, shape, axis, length, dtype)
        got = transform(kind, x, axis, length, length**-0.5, paired)
        wide = x.astype(np.promote_types(x.dtype, np.float64))
        inside = (*[slice(None)] * axis, slice(1, (length + 1) // 2))
        wide[inside] *= paired if kind == "irfft" else 1
        want = getattr(np.fft, kind)(wide, length, axis, "ortho")
        want[inside] *= paired if kind == "rfft" else 1
        assert (got.real.dtype, got.dtype.kind) == (dtype, want.dtype.kind)
        np.testing.assert_allclose(got, want, atol=30 * np.finfo(dtype).eps, rtol=0)


@pytest.mark.parametrize("kind", KINDS)
def test_a_signal_does_not_disturb_its_neighbours(isa, kind):
    x = signals(np.random.default_rng(2), kind, (20,), 1, 12, np.float32)
    clean = transform(kind, x, 1, 12)
    x[3] = np.nan
    np.testing.assert_array_equal(
        np.delete(transform(kind, x, 1, 12), 3, 0), np.delete(clean, 3, 0)
    )
