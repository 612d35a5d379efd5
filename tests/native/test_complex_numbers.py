"""The kernels for complex numbers against their twins, and what is built on them against NumPy."""

import numpy as np
import pytest
from native.support import any_layout, assert_matches_twin, layouts

from lucid._backend import numpy_xp
from lucid._backend.twins.complex_numbers import (
    as_pairs,
    complex_product,
    paired_parts,
    real_blocks,
)

pytestmark = pytest.mark.parametrize("dtype", [np.complex64, np.complex128])


def noise(rng, shape, dtype):
    return np.asarray(rng.standard_normal(shape) + 1j * rng.standard_normal(shape), dtype)


@pytest.mark.parametrize(
    "shapes", [((), ()), ((0,), (1,)), ((7,), ()), ((3, 1, 9), (4, 9)), ((301, 77), (301, 77))]
)
def test_kernels(isa, rng, dtype, shapes):
    a, b = (noise(rng, shape, dtype) for shape in shapes)
    for x in layouts(a):
        assert_matches_twin(complex_product, as_pairs(x), as_pairs(any_layout(rng, b)))
        assert_matches_twin(paired_parts, x.real, any_layout(rng, a.imag), rtol=0, atol=0)
        if x.ndim > 1:
            assert_matches_twin(real_blocks, as_pairs(x), rtol=0, atol=0)


@pytest.mark.parametrize("shapes", [((50, 40), (40, 33)), ((30, 1, 5, 17), (2, 17, 1))])
def test_matrix_products(rng, dtype, shapes):
    a, b = (noise(rng, shape, dtype) for shape in shapes)
    for x in layouts(a):
        got = numpy_xp.matmul(x, any_layout(rng, b))
        np.testing.assert_allclose(got, a @ b, atol=200 * np.finfo(dtype).eps, rtol=0, strict=True)


@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2), ()], ids=str)
def test_sums(rng, dtype, axis):
    x = any_layout(rng, noise(rng, (30, 40, 30), dtype))
    for keepdims in (False, True):
        want = np.asarray(x.sum(axis, np.complex128, keepdims=keepdims), dtype)
        np.testing.assert_allclose(numpy_xp.sum(x, axis, keepdims), want, atol=1e-4, strict=True)


def test_numpys_functions_on_the_thread_pool(rng, dtype):
    z = (rng.standard_normal((61, 67)) + 1j * rng.standard_normal((61, 67))).astype(dtype)
    for name in ("sqrt", "exp", "log", "sin", "cos", "tanh"):
        for x in (z, z.T):
            assert np.array_equal(getattr(numpy_xp, name)(x), getattr(np, name)(x))
    for other in (z[::-1].copy(), z[0], z.real.copy(), z.astype(complex), 2j):
        np.testing.assert_array_equal(numpy_xp.divide(z, other), z / other, strict=True)
