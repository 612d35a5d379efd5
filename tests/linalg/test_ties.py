"""Gradients of factorizations whose values coincide."""

import numpy as np
import pytest

import lucid
from lucid import autograd, linalg


def truncated(a):
    u, s, vh = linalg.svd(a)
    return (u[:, :1] * s[:1]) @ vh[:1]


def polar(a):
    u, _, vh = linalg.svd(a, full_matrices=False)
    return u @ vh


def projector(vectors):
    return vectors @ vectors.mH


def leading_pair(a):
    values, vectors = linalg.eigh(a + a.T)
    return values[-1] * projector(vectors[:, -1:])


def dominant(a):
    values, vectors = linalg.eig(a)
    return projector(vectors[:, values.real.argmax(), None]).real


SMOOTH = {
    "leading left vector": (lambda a: projector(linalg.svd(a).U[:, :1]), np.diag([2, 0, 0])),
    "truncation": (truncated, np.diag([3, 1, 1])),
    "truncation of a tall matrix": (truncated, np.eye(5, 3) * [2, 0, 0]),
    "truncation of a wide matrix": (truncated, np.eye(3, 5) * [2, 0, 0, 0, 0]),
    "complex truncation": (lambda a: truncated(a * (1 + 2j)).real, np.diag([2, 0, 0])),
    "polar factor": (polar, np.eye(3)),
    "polar factor of a rotation": (polar, np.linalg.qr(np.vander([1, 2, 4]))[0]),
    "tied subspace": (lambda a: projector(linalg.eigh(a + a.T)[1][:, 1:]), np.diag([1, 3, 3])),
    "leading eigenpair": (leading_pair, np.diag([1, 1, 3])),
    "dominant eigenvector": (dominant, np.diag([1, 1, 3])),
    "first column of q": (
        lambda a: projector(linalg.qr(a).Q[:, :1]),
        np.c_[[1, 2, 3], np.zeros((3, 2))],
    ),
}


@pytest.mark.parametrize("dtype", [lucid.float32, lucid.float64], ids=str)
@pytest.mark.parametrize("name", SMOOTH)
def test_a_loss_that_ignores_the_tie_has_its_gradient(name, dtype, rng):
    function, point = SMOOTH[name]
    a = lucid.tensor(point, dtype=dtype, requires_grad=True)
    y = function(a)
    seed, step = rng.standard_normal(y.shape), 1e-6 * rng.standard_normal(point.shape)
    change = (function(lucid.tensor(point + step)) - function(lucid.tensor(point - step))) / 2
    slope = autograd.grad(y, a, lucid.tensor(seed, dtype=dtype)).numpy()
    assert (slope * step).sum() == pytest.approx((change.numpy() * seed).sum(), rel=1e-4)


def test_a_function_of_tied_values_and_their_vectors_is_not_given_a_wrong_gradient():
    a = lucid.eye(3, requires_grad=True)
    values, vectors = linalg.eigh(a)
    logarithm = (vectors * values.log()) @ vectors.T
    assert not autograd.grad(logarithm.sum(), a).isfinite().all()
