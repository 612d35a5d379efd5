"""The initialisers, against the statistics that define them."""

import math
from statistics import NormalDist

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lucid
from lucid import nn
from lucid.nn import functional as F
from lucid.nn import init

FAN_IN, FAN_OUT = 20 * 25, 60 * 25


@pytest.fixture(autouse=True)
def seed():
    lucid.manual_seed(0)


@pytest.mark.parametrize(
    "fill, options, std, is_uniform",
    [
        (init.uniform_, {"a": -3, "b": 3}, math.sqrt(3), True),
        (init.normal_, {"std": 0.5}, 0.5, False),
        (init.xavier_uniform_, {"gain": 2}, 2 * math.sqrt(2 / (FAN_IN + FAN_OUT)), True),
        (init.xavier_normal_, {}, math.sqrt(2 / (FAN_IN + FAN_OUT)), False),
        (init.kaiming_uniform_, {"a": 5**0.5}, math.sqrt(1 / 3 / FAN_IN), True),
        (init.kaiming_normal_, {"mode": "fan_out"}, math.sqrt(2 / FAN_OUT), False),
        (init.kaiming_normal_, {"nonlinearity": "tanh"}, 5 / 3 / math.sqrt(FAN_IN), False),
    ],
)
def test_spread(fill, options, std, is_uniform, device):
    weight = nn.Parameter(lucid.zeros(60, 20, 5, 5, device=device))
    assert fill(weight, **options) is weight and weight.is_leaf
    unit = weight.numpy() / std
    assert_allclose([unit.mean(), unit.std()], [0, 1], atol=0.025)
    assert (np.abs(unit).max() < 1.7321) == is_uniform


@pytest.mark.parametrize("a, b", [(-2, 2), (-0.3, 0.9), (0, 9), (3, 3.2), (5, 7), (-9, -1)])
def test_trunc_normal_has_the_right_quantiles(a, b):
    sample = init.trunc_normal_(lucid.empty(20_000), 1, 2, 1 + 2 * a, 1 + 2 * b).numpy()
    cdf, levels = NormalDist().cdf, [0, 0.1, 0.5, 0.9, 1]
    found = [(cdf(q) - cdf(a)) / (cdf(b) - cdf(a)) for q in np.quantile((sample - 1.0) / 2, levels)]
    assert_allclose(found, levels, atol=0.015)


@pytest.mark.parametrize("shape", [(3, 7), (7, 3), (4, 2, 3)])
def test_orthogonal(shape, device):
    matrix = init.orthogonal_(lucid.empty(shape, device=device), 3).numpy().reshape(shape[0], -1)
    assert_allclose(np.linalg.svd(matrix, compute_uv=False), 3, rtol=1e-5)


def test_structured_fills(device):
    assert init.eye_(lucid.empty(2, 3, device=device)).tolist() == [[1, 0, 0], [0, 1, 0]]
    sparse = init.sparse_(lucid.empty(10, 4, device=device), 0.25)
    assert (sparse == 0).sum(0).tolist() == [3] * 4
    x, weight = lucid.randn(1, 4, 5, device=device), lucid.empty(4, 2, 3, device=device)
    assert_allclose(F.conv1d(x, init.dirac_(weight, 2), padding=1, groups=2).numpy(), x.numpy())


@pytest.mark.parametrize(
    "call",
    [
        lambda: init.xavier_uniform_(lucid.empty(3)),
        lambda: init.kaiming_normal_(lucid.empty(3, 3), mode="fan"),
        lambda: init.calculate_gain("swish"),
        lambda: init.trunc_normal_(lucid.empty(3), a=1, b=1),
        lambda: init.dirac_(lucid.empty(3, 3, 3), groups=2),
    ],
)
def test_bad_arguments(call):
    with pytest.raises(ValueError):
        call()
