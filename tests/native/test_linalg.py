"""The factorizations and solvers against their twins, which use LAPACK."""

import numpy as np
import pytest
from native.support import any_layout, assert_matches_twin, layouts

from lucid._backend.twins import linalg as kernels

STACKS = [(0, 0), (1, 1), (0, 3, 3), (2, 3, 2, 2), (700, 5, 5), (3, 17, 17), (41, 41), (150, 150)]


@pytest.fixture(params=[np.float32, np.float64])
def dtype(request):
    return request.param


def check(kernel, *args):
    tolerance = 2e-4 if args[0].dtype == np.float32 else 1e-11
    return assert_matches_twin(kernel, *args, rtol=tolerance, atol=tolerance)


def regular(rng, shape, dtype):
    """Return well-conditioned matrices, whose triangles are so too."""
    noise = rng.standard_normal(shape) / (1 + 2 * max(shape[-2:]) ** 0.5)
    return (noise + 2 * np.eye(*shape[-2:])).astype(dtype)


def shuffled(rng, shape, dtype):
    return regular(rng, shape, dtype)[..., rng.permutation(shape[-2]), :]


def definite(rng, shape, dtype):
    a = regular(rng, shape, dtype)
    return a @ a.mT


@pytest.mark.parametrize("shape", STACKS, ids=str)
def test_cholesky_and_its_gradient_read_one_triangle(isa, dtype, shape):
    rng = np.random.default_rng(0)
    unread = np.triu(np.full(shape, np.nan, dtype), 1)
    factor, _ = check(kernels.cholesky, any_layout(rng, definite(rng, shape, dtype) + unread))
    grad = rng.standard_normal(shape).astype(dtype) + unread
    check(kernels.cholesky_backward, any_layout(rng, grad), any_layout(rng, factor))


@pytest.mark.parametrize("size, place", [(3, 0), (3, 2), (40, 7), (40, 33)])
def test_cholesky_reports_the_first_bad_minor(isa, dtype, size, place):
    a = definite(np.random.default_rng(1), (3, size, size), dtype)
    a[1, place, place] = -1
    _, info = check(kernels.cholesky, a)
    assert info.tolist() == [0, place + 1, 0]
    with pytest.raises(ValueError, match="failed"):
        kernels.require_success(info)
    check(kernels.require_success, info[::2])


@pytest.mark.parametrize("shape", STACKS, ids=str)
@pytest.mark.parametrize("columns", [0, 1, 3, 9, 133])
def test_solvers(isa, dtype, shape, columns):
    rng = np.random.default_rng(2)
    columns = min(columns, 10) if shape[0] == 700 else columns
    b = rng.standard_normal((*shape[:-1], columns)).astype(dtype)
    for upper, unit in [(False, False), (True, False), (False, True), (True, True)]:
        unread = np.triu(np.full(shape, np.nan, dtype), 1 - unit)
        a = regular(rng, shape, dtype) + (unread.mT if upper else unread)
        check(kernels.solve_triangular, any_layout(rng, a), any_layout(rng, b), upper, unit)
    check(kernels.solve, any_layout(rng, shuffled(rng, shape, dtype)), any_layout(rng, b))


def test_solvers_broadcast_their_stacks(isa, dtype):
    rng = np.random.default_rng(3)
    a, b = regular(rng, (3, 1, 6, 6), dtype), rng.standard_normal((4, 6, 2)).astype(dtype)
    check(kernels.solve, a, b)
    check(kernels.solve_triangular, a, b, True, False)


@pytest.mark.parametrize("shape", [*STACKS, (2, 0), (37, 90), (90, 37), (4, 3, 20)], ids=str)
def test_lu(isa, dtype, shape):
    rng = np.random.default_rng(4)
    check(kernels.lu_factor, any_layout(rng, regular(rng, shape, dtype)), False)
    a = any_layout(rng, shuffled(rng, shape, dtype))
    _, pivots, _ = check(kernels.lu_factor, a, True)
    for inverse in (False, True):
        check(kernels.row_order, pivots, shape[-2], inverse)
    if shape[-1] == shape[-2]:
        check(kernels.solve, a, None)
        check(kernels.determinants, a / 2)


@pytest.mark.parametrize("shape", [*STACKS[3:], (1, 1), (37, 90), (90, 37), (4, 1, 20)], ids=str)
@pytest.mark.parametrize("complete", [False, True])
def test_qr(isa, dtype, shape, complete):
    rng = np.random.default_rng(7)
    check(kernels.qr, any_layout(rng, regular(rng, shape, dtype)), complete)


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_qr_of_extreme_and_empty_columns(isa, scale):
    a = regular(np.random.default_rng(8), (50, 40), np.float32) * scale
    a[:, [0, 7, 20]] = 0
    q, r = kernels.qr(a, False)
    np.testing.assert_allclose(q.T @ q, np.eye(40), atol=1e-5)
    np.testing.assert_allclose(q @ r / scale, a / scale, atol=1e-5)


def test_a_singular_matrix_leaves_the_rest_of_its_stack_alone(isa, dtype):
    a = shuffled(np.random.default_rng(5), (3, 20, 20), dtype)
    a[1, :, 11] = 0
    assert check(kernels.lu_factor, a, True)[2].tolist() == [0, 12, 0]
    assert check(kernels.solve, a, None)[1].tolist() == [0, 12, 0]
    assert check(kernels.determinants, a)[1][1] == 0


def test_a_determinant_does_not_overflow_on_the_way(isa):
    a = np.diag([1e200, -1e200, 1e-200, 3e-200])
    assert check(kernels.determinants, a)[0] == pytest.approx(-3)


def test_a_pivot_must_name_a_row(isa):
    with pytest.raises(IndexError):
        kernels.row_order(np.array([1, 4], np.int32), 3, False)


@pytest.mark.parametrize("kind", [np.float32, np.float64, np.int64, np.bool_])
@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (2, 5, 7), (7, 1), (300, 200)], ids=str)
def test_triangles(isa, kind, shape):
    rng = np.random.default_rng(6)
    for a in layouts(rng.integers(1, 9, shape).astype(kind)):
        for diagonal in (-400, -2, 0, 1, 400):
            check(kernels.triangle_of, a, bool(rng.integers(2)), diagonal)
