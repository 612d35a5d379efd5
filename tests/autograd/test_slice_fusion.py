"""Slices of one large base share a gradient buffer, which is zeroed only where it must be."""

import numpy as np
import pytest
from numpy import s_

import lucid

KEYS = {
    "split": [s_[:, 100:], s_[:, :40], s_[:, 40:100]],
    "rows": [0, 2, 1],
    "gap": [s_[:, :40], s_[:, 41:]],
    "overlap": [s_[:, :41], s_[:, 40:]],
    "twice": [s_[:], s_[:], s_[:]],
    "stepped": [s_[:, :40:2], s_[:, 40:]],
    "two axes": [s_[:1], s_[:, 1:]],
    "new axis": [s_[None, :1], s_[None, 1:]],
}


class Blocked(lucid.Operation):
    def forward(self, xp, x):
        return x + 0

    def __grad__(self, xp, grad, x):
        return (None,)


@pytest.mark.parametrize("blocked", [None, 0, 1])
@pytest.mark.parametrize("keys", KEYS.values(), ids=KEYS)
def test_gradient_of_slices(keys, blocked):
    x, expected = lucid.ones(3, 150, 160, requires_grad=True), np.zeros((3, 150, 160), "f")
    loss = 0
    for index, key in enumerate(keys):
        loss = loss + (Blocked()(x[key]) if index == blocked else x[key]).sum() * (index + 1)
        expected[key] += 0 if index == blocked else index + 1
    lucid.full_like(x, np.nan)  # leaves a dirty block for the buffer to reuse
    np.testing.assert_array_equal(lucid.autograd.grad(loss, x).numpy(), expected)
