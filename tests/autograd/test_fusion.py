"""Backward fusion of the primitive operations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lucid
from lucid import autograd

WEIGHTS = np.arange(24.0).reshape(2, 3, 4) + 1
# name, function, the gradient of the sum of WEIGHTS times its result
PATTERNS = [
    ("log and exp", lambda x: x.exp().log(), WEIGHTS),
    ("log and exp", lambda x: x.log().exp(), WEIGHTS),
    ("scalar arithmetic", lambda x: x.neg().neg(), WEIGHTS),
    ("scalar arithmetic", lambda x: 1 - (x * 3 + 2) / 4, WEIGHTS * -0.75),
    (
        "reshapes and transposes",
        lambda x: x.transpose(0, 2).unsqueeze(0).squeeze(0).permute(1, 2, 0).reshape(2, 3, 4),
        WEIGHTS.reshape(3, 2, 4).transpose(1, 0, 2),
    ),
    (
        "slices of one base",
        lambda x: x[:1] + x[::-1] + x[1],
        WEIGHTS[::-1] + WEIGHTS.sum(0),
    ),
]


def patterns_of(y):
    return {name for fusion in autograd.explain(y) for name in fusion.patterns}


@pytest.fixture
def x(rng):
    return lucid.tensor(rng.uniform(1, 2, (2, 3, 4)), requires_grad=True)


@pytest.mark.usefixtures("fuse_at_any_size")
class TestAtAnySize:
    @pytest.mark.parametrize("fusion", [False, True])
    @pytest.mark.parametrize("name, function, expected", PATTERNS, ids=[p[0] for p in PATTERNS])
    def test_gives_the_formulas_gradient(self, name, function, expected, fusion, x, monkeypatch):
        monkeypatch.setattr(lucid, "ENABLE_FUSION", fusion)
        y = (function(x) * WEIGHTS).sum()
        assert name in patterns_of(y)
        for _ in range(2):
            assert_allclose(autograd.grad(y, x, retain_graph=True), expected)
        y.backward()
        assert_allclose(x.grad, expected)

    @pytest.mark.parametrize("fusion, slope", [(False, np.nan), (True, 1)])
    def test_the_switch_is_read_at_backward(self, fusion, slope, monkeypatch):
        x = lucid.tensor([1000.0], requires_grad=True)
        y = x.exp().log()
        monkeypatch.setattr(lucid, "ENABLE_FUSION", fusion)
        assert_allclose(autograd.grad(y, x), [slope])

    @pytest.mark.parametrize("observe", ["hook", "keep", "consumer"])
    def test_an_observed_value_is_not_fused(self, observe, x):
        inner = x.exp()
        y = inner.log()
        if observe == "hook":
            inner.register_hook(lambda grad: None)
        elif observe == "keep":
            inner.retain_grad()
        else:
            y = y + inner
        assert autograd.explain(y) == []

    def test_an_input_of_grad_is_not_fused(self, x):
        inner = x.exp()
        by_inner, by_x = autograd.grad(inner.log(), [inner, x])
        assert_allclose(by_inner, np.exp(-x.numpy()))
        assert_allclose(by_x, 1)

    def test_fused_nodes_are_freed(self, x):
        inner = x.exp()
        inner.log().backward()
        with pytest.raises(lucid.BackwardError, match="retain_graph"):
            inner.backward()

    def test_extreme_factors_are_not_merged(self):
        x = lucid.tensor([1e-30], requires_grad=True)
        assert_allclose(autograd.grad(x * 1e25 * 1e25, x, 1e-30), [1e20], rtol=1e-6)

    def test_a_slice_that_gets_no_gradient_holds_up_nothing(self, x):
        class Block(autograd.Function):
            forward = staticmethod(lambda ctx, x: x * 1)
            backward = staticmethod(lambda ctx, grad: None)

        (Block.apply(x[0]) + x[1]).backward()
        assert_allclose(x.grad, np.stack([np.zeros((3, 4)), np.ones((3, 4))]))

    @pytest.mark.parametrize("device", ["gpu"], indirect=True)
    def test_the_gpu_is_left_alone(self, device):
        assert autograd.explain(lucid.ones(2, device=device, requires_grad=True).exp().log()) == []


def test_small_values_are_left_alone(x):
    assert autograd.explain(x.neg().neg()) == []
