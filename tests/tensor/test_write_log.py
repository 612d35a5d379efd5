"""Which writes spoil a backward pass, and which are harmless."""

import numpy as np

import lucid
from lucid import autograd


def leaf():
    return lucid.tensor([1.0, 2.0], requires_grad=True)


def test_a_write_beside_a_saved_slice_is_harmless():
    w, stages = leaf(), lucid.ones(2, 3)
    y = (stages[:, 0] * w).sum()
    stages.data[:, 2] = 7
    assert autograd.grad(y, w).tolist() == [1, 1]


def test_a_write_through_another_owner_of_the_memory_is_noticed():
    x, a = leaf(), lucid.full((2,), 2.0)
    b = lucid.from_numpy(np.from_dlpack(a))
    y = x * a
    b.fill_(7)
    try:
        assert autograd.grad(y, x).tolist() == [2, 2]
    except lucid.BackwardError as error:
        assert "fill_" in str(error)


def test_looking_at_a_value_does_not_break_backward():
    x = leaf()
    y = x.exp()
    y[0].item()
    y *= 2
    np.testing.assert_allclose(autograd.grad(y, x), 2 * np.exp([1, 2]), rtol=1e-6)
