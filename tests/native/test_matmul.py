"""The native matrix products against NumPy's."""

import numpy as np
import pytest
from native.support import any_layout, assert_matches_twin, layouts, with_special_values

from lucid._backend.twins.matmul import linear, matmul, sum_of_outer_products
from lucid._native import extension

pytestmark = pytest.mark.usefixtures("isa", "_native_products")
both_dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])

LENGTHS = [0, 1, 1, 2, 3, 5, 6, 7, 9, 13, 16, 17, 31, 48, 64, 65, 100, 130]

# Rows, depth, columns: each reaches another way of blocking or of sharing among threads.
LARGE = [
    (1, 1100, 300),
    (8, 70, 101),
    (24, 1100, 150),
    (140, 1030, 600),
    (300, 1100, 1),
    (3, 300, 515),
    (11, 290, 333),
    (515, 300, 3),
    (20, 5000, 24),
    (130, 1100, 200),
    (700, 40, 70),
    (1, 40000, 1),
    (200, 1, 1000),
    (150, 600, 130),
    (100, 130, 1700),
]


@pytest.fixture
def _native_products():
    if extension.matmul(np.ones((1, 1)), np.ones((1, 1))) is NotImplemented:
        pytest.skip("this platform leaves matrix products to NumPy")


def integers(rng, shape, dtype):
    """Small whole numbers, whose products are exact in any order of summation."""
    return rng.integers(-4, 5, shape).astype(dtype)


def check_exactly(kernel, *args):
    assert_matches_twin(kernel, *args, rtol=0, atol=0)


@both_dtypes
def test_random_shapes_and_strides(rng, dtype):
    for _ in range(200):
        m, k, n = rng.choice(LENGTHS, 3)
        x, weight, bias = (any_layout(rng, integers(rng, s, dtype)) for s in ((m, k), (n, k), n))
        check_exactly(matmul, x, weight.T)
        check_exactly(linear, x, weight, bias)


@both_dtypes
@pytest.mark.parametrize("m, k, n", LARGE)
def test_large_shapes(rng, dtype, m, k, n, set_threads):
    x, weight, bias = (integers(rng, shape, dtype) for shape in ((m, k), (n, k), n))
    expected = x @ weight.T
    for a in layouts(x)[:2]:
        for b in layouts(weight)[:2]:
            set_threads(int(rng.choice([1, 2, 3, 7])))
            assert np.array_equal(extension.matmul(a, b.T), expected)
            assert np.array_equal(extension.linear(a, b, bias), expected + bias)


@pytest.mark.parametrize(
    "a_shape, b_shape",
    [
        ((7,), (7,)),
        ((0,), (0,)),
        ((7,), (3, 7, 5)),
        ((3, 5, 7), (7,)),
        ((4, 5, 7), (7, 9)),
        ((5, 7), (4, 7, 9)),
        ((5, 7), (1, 1, 7, 9)),
        ((2, 1, 5, 7), (3, 7, 9)),
        ((0, 5, 7), (7, 9)),
        ((2, 5, 0), (2, 0, 9)),
        ((3, 70, 64), (3, 64, 130)),
        ((8, 4, 32, 16), (8, 4, 16, 32)),
    ],
    ids=str,
)
def test_batches_and_vectors(rng, a_shape, b_shape):
    for a in layouts(integers(rng, a_shape, np.float32)):
        check_exactly(matmul, a, any_layout(rng, integers(rng, b_shape, np.float32)))


@pytest.mark.parametrize("rows", [(), (0,), (9,), (4, 0), (3, 1, 5)], ids=str)
def test_leading_dimensions(rng, rows):
    for x in layouts(integers(rng, (*rows, 7), np.float32)):
        check_exactly(linear, x, integers(rng, (19, 7), np.float32), None)
        other = any_layout(rng, integers(rng, (*rows, 18), np.float32))
        check_exactly(sum_of_outer_products, x, other)


@pytest.mark.parametrize("rows, m, n", [(300, 70, 150), (300, 1100, 70), (9000, 60, 60)])
def test_weight_gradients_twice_with_new_values(rng, rows, m, n):
    a, b = np.empty((rows, m), np.float32), np.empty((rows, n), np.float32)
    for _ in range(2):  # what a thread packed for one product must not serve the next
        a[...], b[...] = integers(rng, a.shape, np.float32), integers(rng, b.shape, np.float32)
        check_exactly(sum_of_outer_products, a, b)


@pytest.mark.parametrize("m, k, n", [(40, 33, 70), (1, 300, 20), (150, 70, 1)])
def test_broadcast_operands(rng, m, k, n):
    a, b = integers(rng, (m, k), np.float32), integers(rng, (k, n), np.float32)
    for part in (np.s_[:1], np.s_[:, :1], np.s_[:1, :1]):
        check_exactly(matmul, np.broadcast_to(a[part], a.shape), b)
        check_exactly(matmul, a, np.broadcast_to(b[part], b.shape))


@pytest.mark.parametrize("m, k, n", [(13, 9, 21), (1, 40, 21), (21, 40, 1)])
def test_nan_and_infinity(rng, m, k, n):
    a, b = (with_special_values(rng, integers(rng, s, np.float32), 0.02) for s in ((m, k), (k, n)))
    with np.errstate(invalid="ignore"):
        expected = (a[:, :, None] * b).sum(1)
    for x in layouts(a):
        for y in layouts(b):
            np.testing.assert_array_equal(extension.matmul(x, y), expected)


def test_rounding_error_stays_small(rng):
    a, b = rng.random((9, 50_000), np.float32), rng.random((50_000, 40), np.float32)
    np.testing.assert_allclose(matmul(a, b), a.astype(float) @ b.astype(float), rtol=2e-6)


@pytest.mark.parametrize(
    "a_shape, b_shape", [((2, 3), (4, 5)), ((2, 2, 3), (3, 3, 5)), ((), (3,)), ((3,), (4,))]
)
def test_mismatched_shapes_get_numpys_error(a_shape, b_shape):
    with pytest.raises(ValueError, match=r"matmul|broadcast"):
        matmul(np.ones(a_shape), np.ones(b_shape))
