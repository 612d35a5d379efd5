"""Higher derivatives of piecewise-linear functions."""

import pytest

import lucid
from lucid import autograd, nn


def leaf():
    return lucid.tensor([1.0, 2.0], requires_grad=True)


@pytest.mark.parametrize("activation", [nn.ReLU, nn.LeakyReLU, nn.ReLU6])
def test_the_second_derivative_of_a_piecewise_linear_network_is_zero(activation):
    x = lucid.rand(4, 1, requires_grad=True)
    y = nn.Sequential(nn.Linear(1, 8), activation(), nn.Linear(8, 1))(x)
    assert autograd.grad(autograd.grad(y, x, create_graph=True), x).tolist() == [[0]] * 4
    with pytest.raises(RuntimeError, match="allow_unused"):
        autograd.grad(x * 2, leaf())
