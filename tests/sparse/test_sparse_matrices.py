"""Making, converting, copying and saving sparse matrices, and what they refuse."""

import copy
import io
import pickle
import re

import numpy as np
import pytest
import scipy.sparse

import lucid
from lucid import nn

LAYOUTS = [lucid.sparse_coo, lucid.sparse_csr, lucid.sparse_csc]
MATRIX = [[0.0, 2.0, 0.0], [3.0, 0.0, 4.0]]


def through_file(value):
    lucid.save(value, file := io.BytesIO())
    return lucid.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("shape, count", [((6, 5), 40), ((900, 700), 9), ((3, 4), 0)])
def test_layouts_have_scipy_s_parts(shape, count, device, rng):
    places, values = rng.integers(shape, size=(count, 2)).T, rng.integers(1, 9, count)
    ours = lucid.sparse_coo_tensor(places, values, shape, device=device)
    theirs = scipy.sparse.coo_array((values, tuple(places)), shape)
    assert ours.to_dense().tolist() == theirs.toarray().tolist()
    for start in (ours, ours.to_dense(), ours.to_sparse_csc(), ours.T.to_sparse_csr().T):
        csr, csc, coo = start.to_sparse_csr(), start.to_sparse_csc(), start.to_sparse().coalesce()
        for got, want in [
            ((csr.crow_indices(), csr.col_indices(), csr.values()), theirs.tocsr()),
            ((csc.ccol_indices(), csc.row_indices(), csc.values()), theirs.tocsc()),
        ]:
            wanted = want.indptr, want.indices, want.data
            assert [x.tolist() for x in got] == [x.tolist() for x in wanted]
        want = theirs.tocsr().tocoo()
        assert coo.indices().tolist() == [want.row.tolist(), want.col.tolist()]
        assert coo.values().tolist() == want.data.tolist()


def test_constructors_find_the_least_size(device):
    made = [
        lucid.sparse_coo_tensor([[0, 1, 1], [1, 0, 2]], [2.0, 3, 4], device=device),
        lucid.sparse_csr_tensor([0, 1, 3], [1, 0, 2], [2.0, 3, 4], device=device),
        lucid.sparse_csc_tensor([0, 1, 2, 3], [1, 0, 1], [3.0, 2, 4], device=device),
    ]
    for matrix, layout in zip(made, LAYOUTS, strict=True):
        assert (matrix.layout, matrix.device, matrix._nnz()) == (layout, device, 3)
        assert matrix.to_dense().tolist() == MATRIX
        assert matrix.is_sparse == (layout is lucid.sparse_coo)


def test_a_later_write_to_the_indices_cannot_undo_the_checks():
    indices = lucid.tensor([[0], [1]])
    matrix = lucid.sparse_coo_tensor(indices, [1.0], (2, 2))
    indices[0] = 99
    assert matrix.to_dense().tolist() == [[0, 1], [0, 0]]
    with pytest.raises((RuntimeError, ValueError), match="read-only"):
        matrix.indices()[0] = 99


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize(
    "duplicate", [lucid.clone, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)), through_file]
)
def test_a_copy_has_values_of_its_own(duplicate, layout, device):
    matrix = lucid.tensor(MATRIX, device=device).to_sparse(layout=layout)
    twin = duplicate(matrix)
    matrix.values().zero_()
    assert (twin.layout, twin.device, twin.to_dense().tolist()) == (layout, device, MATRIX)


def test_a_module_can_keep_one_as_a_buffer(device):
    model, other = nn.Linear(3, 3), nn.Linear(3, 3)
    model.register_buffer("edges", lucid.tensor(MATRIX).to_sparse())
    other.register_buffer("edges", lucid.sparse_coo_tensor(size=(2, 3)))
    other.load_state_dict(through_file(model.state_dict()))
    for each in (other, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        edges = each.to(device, lucid.float16).edges
        assert (edges.device, edges.dtype, edges.is_sparse) == (device, lucid.float16, True)
        assert edges.to_dense().tolist() == MATRIX


def test_text():
    assert repr(lucid.tensor(MATRIX).to_sparse().requires_grad_()) == (
        "tensor(indices=tensor([[0, 1, 1],\n"
        "                       [1, 0, 2]]),\n"
        "       values=tensor([2., 3., 4.]),\n"
        "       size=(2, 3), nnz=3, layout=lucid.sparse_coo, requires_grad=True)"
    )


@pytest.mark.parametrize(
    "call",
    [
        "a + a", "a * 2", "x * a", "x.add_(a)", "a[0]", "a.sum()", "a.relu()", "a.numpy()",
        "a.tolist()", "a.view(-1)", "a.zero_()", "a @ a.T", "lucid.cat([a, a])", "np.asarray(a)",
        "lucid.linalg.svd(a)", "nn.Parameter(a)", "nn.functional.dropout(a)", "list(a)",
        "lucid.vmap(lucid.sin)(a)", "x.__setitem__(..., a)", "lucid.equal(a, x)", "a == x",
    ],
)  # fmt: skip
def test_any_other_call_asks_for_to_dense(call, device):
    x = lucid.tensor(MATRIX, device=device)
    with pytest.raises(NotImplementedError, match=r"sparse matrix.*\.to_dense\(\)"):
        eval(call, {"a": x.to_sparse(), "x": x, "lucid": lucid, "nn": nn, "np": np})


@pytest.mark.parametrize(
    "call, message",
    [
        ("sparse_coo_tensor([[0], [2]], [1.0], (2, 2))", "column index 2 is out of range"),
        ("sparse_coo_tensor([[-1], [0]], [1.0])", "row index -1 is negative"),
        ("sparse_coo_tensor([[0.5], [0]], [1.0])", "must be integers"),
        ("sparse_coo_tensor([[0], [0], [0]], [1.0])", "a sparse tensor is a matrix"),
        ("sparse_coo_tensor([[0], [0]], [1.0, 2.0])", "a vector of 1 values"),
        ("sparse_coo_tensor([[1, 0], [0, 0]], [1, 2], is_coalesced=True)", "sorted and distinct"),
        ("sparse_coo_tensor([[1, 0], [0, 0]], [1, 2]).values()", "Call .coalesce()"),
        ("sparse_csr_tensor([0, 2, 1], [0], [1.0])", "never fall"),
        ("sparse_csr_tensor([0, 1], [0], [1.0], (3, 3))", "3 rows need 4 crow_indices"),
        ("ones(2, 2, 2).to_sparse()", "a sparse tensor is a matrix"),
        ("eye(2).to_sparse().crow_indices()", "Call .to_sparse_csr()"),
        ("eye(2).to_sparse() @ ones(3, 1)", "cannot be multiplied"),
        ("sparse.mm(eye(2).to_sparse(), eye(2), 'amax')", "reduce must be 'sum'"),
        ("zeros(2, 2, layout=sparse_coo)", "only dense tensors"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(RuntimeError, match=re.escape(message)):
        eval(
            call, {name: getattr(lucid, name) for name in lucid.__all__} | {"sparse": lucid.sparse}
        )
