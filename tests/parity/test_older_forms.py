"""PyTorch's older names for linear algebra, and the like."""

import warnings

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import lucid

CALLS = {
    "lu": lambda lib, a, b: lib.lu(a, get_infos=True),
    "lu_solve": lambda lib, a, b: [lib.lu_solve(b, *a.lu())],
    "qr": lambda lib, a, b: [*lib.qr(b), *b.detach().qr(some=False)],
    "triangular_solve": lambda lib, a, b: lib.triangular_solve(b, a[0]),
    "transposed": lambda lib, a, b: b.triangular_solve(a, False, True, True),
    "svd_lowrank": lambda lib, a, b: [(f := lib.svd_lowrank(b.mT, 2))[1], f[0].abs(), f[2].abs()],
    "pca_lowrank": lambda lib, a, b: [(f := lib.pca_lowrank(b))[1], f[2].abs()],
    "logsumexp": lambda lib, a, b: [lib.view_as_real(lib.complex(a + 900, a.mT).logsumexp(1))],
}


@pytest.mark.parametrize("name", CALLS)
def test_values_and_gradients(name, rng):
    arrays = rng.normal(size=(2, 3, 3)), rng.normal(size=(2, 3, 2))

    def run(lib):
        inputs = [lib.tensor(array, requires_grad=True) for array in arrays]
        with warnings.catch_warnings(action="ignore"):
            results = list(CALLS[name](lib, *inputs))
        results[0].sin().sum().backward()
        return [x.detach().numpy() for x in results + [x.grad for x in inputs] if x is not None]

    for ours, theirs in zip(run(lucid), run(torch), strict=True):
        assert_allclose(ours, theirs, atol=1e-9, strict=True)


@pytest.mark.parametrize("trivialize", [True, False])
@pytest.mark.parametrize("shape", [(3, 3), (2, 4), (4, 2)], ids=str)
@pytest.mark.parametrize("method", [None, "matrix_exp", "cayley", "householder"])
def test_orthogonal(method, shape, trivialize, rng):
    start, step = rng.normal(size=(2, *shape))

    def build(lib):
        layer = lib.nn.Module()
        layer.weight = lib.nn.Parameter(lib.tensor(start))
        orthogonal = lib.nn.utils.parametrizations.orthogonal
        return orthogonal(layer, orthogonal_map=method, use_trivialization=trivialize)

    def stepped(lib, layer):
        (layer.weight * lib.tensor(step)).sum().backward()
        lib.optim.SGD(layer.parameters(), 0.3).step()
        return layer.weight.detach().numpy()

    ours, theirs = build(lucid), build(torch)
    assert_allclose(ours.weight.numpy(), theirs.weight.detach(), atol=1e-12)
    ours.load_state_dict({name: t.numpy() for name, t in theirs.state_dict().items()})
    assert_allclose(found := stepped(lucid, ours), stepped(torch, theirs), atol=1e-12)
    assert_allclose(np.linalg.svdvals(found), 1)
