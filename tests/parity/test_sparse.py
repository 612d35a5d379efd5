"""Sparse matrices beside PyTorch's."""

import numpy as np
import pytest
import torch

import lucid

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")
PLACES = [[3, 0, 4, 0, 3, 1, 0], [1, 3, 0, 0, 1, 3, 1]]


def parts(matrix):
    layout = str(matrix.layout).split("_")[-1]
    names = {
        "coo": "_indices",
        "csr": "crow_indices col_indices",
        "csc": "ccol_indices row_indices",
    }
    values = matrix._values() if layout == "coo" else matrix.values().detach()
    return [*(getattr(matrix, name)() for name in names[layout].split()), values]


def made(lib, **options):
    return lib.sparse_coo_tensor(PLACES, lib.arange(7.0).cos(), (5, 4), **options)


def same(got, want):
    for a, b in zip(got, want, strict=True):
        np.testing.assert_allclose(a.detach().numpy(), b.detach().numpy(), 1e-5, 1e-6, strict=True)


@pytest.mark.parametrize(
    "steps",
    ["", ".t()", ".coalesce()", ".coalesce().t()", ".to_sparse_csr()", ".to_sparse_csr().t()",
     ".to_sparse_csc()", ".to_dense().to_sparse()", ".to_sparse_csr().to_sparse().double()"],
)  # fmt: skip
def test_conversions_give_the_same_parts(steps):
    same(*(parts(eval("a" + steps, {"a": made(lib)})) for lib in (lucid, torch)))


@pytest.mark.parametrize("steps", ["", ".coalesce()", ".to_sparse_csr()"])
def test_a_leaf_gets_the_same_gradient(steps):
    def run(lib):
        a = eval("a" + steps, {"a": made(lib)}).requires_grad_()
        x = lib.arange(12.0).sin().view(4, 3).requires_grad_()
        out = lib.sparse.mm(a, x)
        out.square().sum().backward()
        return out, x.grad, *parts(a.grad)

    same(run(lucid), run(torch))


@pytest.mark.parametrize("steps", ["", ".coalesce()", ".to_sparse_csr()", ".to_sparse_csc()"])
def test_pytorch_s_files_load(steps, tmp_path):
    theirs = eval("a" + steps, {"a": made(torch)})
    torch.save({"edges": theirs}, tmp_path / "graph.pt")
    same(parts(lucid.load(tmp_path / "graph.pt")["edges"]), parts(theirs))
