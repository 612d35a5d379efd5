"""Products of sparse matrices with dense tensors, and their derivatives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lucid
from lucid import func
from lucid.testing import check_gradients
from lucid.utils.checkpoint import checkpoint

SHAPE = (5, 4)
# In no order, with a repeated place, an empty row and an empty column.
ROWS, COLUMNS = [3, 0, 4, 0, 3, 1, 0], [1, 3, 0, 0, 1, 3, 1]
LAYOUTS = [lucid.sparse_coo, lucid.sparse_csr, lucid.sparse_csc]
#: For each entry, the matrix that has a one at its place.
UNITS = np.eye(SHAPE[0])[ROWS][:, :, None] * np.eye(SHAPE[1])[COLUMNS][:, None, :]
PRODUCTS = {
    "mm": (lucid.mm, (4, 3)),
    "sparse.mm": (lucid.sparse.mm, (4, 3)),
    "spmm": (lucid.spmm, (4, 1)),
    "mv": (lucid.mv, (4,)),
    "a @ stack": (lambda a, x: a @ x, (2, 3, 4, 2)),
    "a.T @ x": (lambda a, x: a.T @ x, (5, 2)),
    "x @ a": (lambda a, x: x @ a, (3, 5)),
    "vector @ a": (lambda a, x: x @ a, (5,)),
    "stack @ a.t()": (lambda a, x: x @ a.t(), (2, 3, 4)),
    "addmm": (lambda a, x: lucid.sparse.addmm(x[0], a, x, beta=2, alpha=3), (4, 3)),
    "to_dense": (lambda a, x: a.to_dense() * x, SHAPE),
    "no columns": (lambda a, x: a @ x, (4, 0)),
}


def sparse(values, layout=lucid.sparse_coo):
    return lucid.sparse_coo_tensor([ROWS, COLUMNS], values, SHAPE).to_sparse(layout=layout)


def dense(values):
    return (values[:, None, None] * values.new_tensor(UNITS)).sum(0)


def leaves(rng, *shapes, **options):
    options = {"dtype": lucid.float32, "requires_grad": True, **options}
    return [lucid.tensor(rng.standard_normal(shape), **options) for shape in shapes]


def same(got, want):
    lucid.testing.assert_close(got, want, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize("name", PRODUCTS)
def test_values_and_two_orders_of_gradients_are_a_dense_matrix_s(name, layout, device, rng):
    product, shape = PRODUCTS[name]
    inputs = values, x = leaves(rng, len(ROWS), shape, device=device)

    def results(matrix):
        out = product(matrix, x)
        first = lucid.autograd.grad(out.sin().sum(), inputs, create_graph=True)
        return out, first, lucid.autograd.grad(sum(g.square().sum() for g in first), inputs)

    same(results(sparse(values, layout)), results(dense(values)))


@pytest.mark.parametrize("dtype", [lucid.float64, lucid.complex128], ids=str)
def test_gradients_match_finite_differences(dtype, rng):
    inputs = [lucid.randn(shape, dtype=dtype) for shape in (len(ROWS), (4, 2))]
    check_gradients(lambda values, x: sparse(values) @ x, *inputs, order=2)


@pytest.mark.parametrize(
    "dtype", [lucid.int64, lucid.int32, lucid.float16, lucid.bfloat16], ids=str
)
def test_other_dtypes_keep_theirs(dtype, device):
    values, x = np.arange(7) - 2, np.arange(8).reshape(4, 2)
    a, b = (lucid.tensor(each, dtype=dtype, device=device) for each in (values, x))
    out = sparse(a) @ b
    assert (out.dtype, out.tolist()) == (dtype, (np.tensordot(values, UNITS, 1) @ x).tolist())


def test_a_long_row_of_halves_is_added_up_widely(device):
    ones = lucid.ones(1, 4096, dtype=lucid.float16, device=device)
    assert (ones.to_sparse() @ ones.T).item() == 4096


@pytest.mark.parametrize("shape", [(3, 2), (0, 2), (3, 0)], ids=str)
def test_a_matrix_without_entries_gives_zeros(shape, device):
    x = lucid.ones(shape[1], 4, device=device, requires_grad=True)
    out = lucid.sparse_coo_tensor(size=shape, device=device) @ x
    out.sum().backward()
    same((out, x.grad), (x.new_zeros(shape[0], 4), lucid.zeros_like(x)))


def test_an_infinity_reaches_only_the_rows_that_use_it(device):
    x = lucid.tensor([float("inf"), 2.0], device=device)
    assert (lucid.eye(2, device=device).to_sparse() @ x).tolist() == [float("inf"), 2]


def test_matrices_of_one_shape_are_not_taken_for_each_other(rng):
    x = lucid.randn(6, 2)
    for _ in range(5):
        a = np.eye(6, dtype=np.float32)[rng.permutation(6)]
        assert_allclose((lucid.tensor(a).to_sparse() @ x).numpy(), a @ x.numpy())


@pytest.mark.parametrize(
    "transform",
    [
        lambda f, v, x: func.vmap(f, (0, None))(lucid.stack([v, v * v]), x),
        lambda f, v, x: func.vmap(f, (None, 2))(v, lucid.stack([x, x * x], 2)),
        lambda f, v, x: func.vmap(func.grad(f, (0, 1)))(
            *(lucid.stack([t, -t * t]) for t in (v, x))
        ),
        lambda f, v, x: func.jvp(f, (v, x), (v.cos(), x.cos())),
        lambda f, v, x: func.hessian(f, (0, 1))(v, x),
        lambda f, v, x: lucid.autograd.grad(checkpoint(f, v, x), (v, x)),
    ],
)
def test_transforms_see_through_it(transform, device, rng):
    inputs = leaves(rng, len(ROWS), (4, 3), device=device)
    got, want = (
        transform(lambda v, x, make=make: (make(v) @ x).sin().sum(), *inputs)
        for make in (sparse, dense)
    )
    same(got, want)


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_a_leaf_s_gradient_is_sparse_and_accumulates(layout, device, rng):
    values, x = leaves(rng, len(ROWS), (4, 3), device=device, requires_grad=False)
    a = sparse(values, layout).requires_grad_()
    want = x.sum(1) * values.new_tensor(UNITS.any(0))
    for count in (1, 2):
        (a @ x).sum().backward()
        assert a.grad.layout is layout
        same(a.grad.to_dense(), count * want)
    a.grad = None
    (found,) = lucid.autograd.grad((a @ x).sum(), [a])
    same(found.to_dense(), want)
    assert a.grad is None


def test_a_write_to_the_values_shows_in_the_product_and_stops_a_stale_backward():
    a, x = lucid.eye(2).to_sparse(), lucid.ones(2, requires_grad=True)
    before = (a @ x).sum()
    a.values()[0] = 5
    assert (a @ x).tolist() == [5, 1]
    with pytest.raises(RuntimeError, match="changed afterwards by index assignment"):
        before.backward()


def test_on_meta_it_gives_a_shape():
    out = sparse(lucid.ones(7)).to("meta") @ lucid.empty(4, 9, device="meta")
    assert (out.shape, out.is_meta) == ((5, 9), True)
