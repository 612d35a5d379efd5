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


PIECEWISE = {
    "clamp": lambda x: x.clamp(-0.5, 0.5),
    "maximum": lambda x: x.maximum(-x),
    "amax": lambda x: x.amax(1),
    "max": lambda x: x.max(1).values,
    "where": lambda x: lucid.where(x > 0, x, 0.1 * x),
    "floor": lambda x: x.floor(),
    "pooling": lambda x: nn.functional.max_pool1d(x[None], 2),
    "hardsigmoid": nn.functional.hardsigmoid,
}


@pytest.mark.parametrize("name", PIECEWISE)
def test_every_higher_derivative_is_zero(name, device, rng):
    x = lucid.randn(3, 4, device=device, requires_grad=True)
    slope = autograd.grad(PIECEWISE[name](x), x, create_graph=True)
    for _ in range(3):
        slope = autograd.grad(slope, x, create_graph=True)
        assert slope.tolist() == [[0] * 4] * 3


def test_a_penalty_gives_zeros_to_a_bias_and_leaves_the_forward_graph_whole(rng):
    first, last, x = nn.Linear(2, 3), nn.Linear(3, 1), lucid.randn(4, 2, requires_grad=True)
    y = last(first(x).relu()).sum()
    autograd.grad(y, x, create_graph=True).square().sum().backward()
    assert first.bias.grad.tolist() == [0, 0, 0] and last.bias.grad is None
    y.backward()
    assert last.bias.grad.item() == 4
