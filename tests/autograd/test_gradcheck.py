"""The gradient checker must be able to fail, and must say where."""

import re

import numpy as np
import pytest

import lucid
from lucid import autograd, nn
from lucid.autograd import GradcheckError, gradcheck, gradgradcheck
from lucid.testing import check_gradients


class Sine(lucid.Operation):
    def forward(self, xp, x):
        return xp.sin(x)

    def __grad__(self, xp, grad, x):
        return (grad * xp.cos(x),)


class OnePercentOff(Sine):
    def __grad__(self, xp, grad, x):
        return (grad * xp.cos(x) * 1.01,)


class FrozenSlope(Sine):
    def __grad__(self, xp, grad, x):
        return (grad * xp.stop_gradient(xp.cos(x)),)


class WrongFastPath(Sine):
    def __grad_cpu__(self, grad, x):
        return (grad,)


class WrongGeneralRule(Sine):
    def __grad__(self, xp, grad, x):
        return (grad,)

    def __grad_cpu__(self, grad, x):
        return (grad * np.cos(x),)


class WrongOnGpu(Sine):
    def __grad_gpu__(self, grad, x):
        return (grad,)


class NotANumber(Sine):
    def __grad__(self, xp, grad, x):
        return (grad * float("nan"),)


class WrongFunction(autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.sin()

    @staticmethod
    def backward(ctx, grad):
        return grad


class Deep(nn.Module):
    def __init__(self, planted):
        super().__init__()
        self.before = nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.LayerNorm(3))
        self.after = nn.Sequential(nn.Linear(3, 3), nn.GELU(), nn.Linear(3, 1))
        self.planted = planted

    def forward(self, x):
        return self.after(self.planted(self.before(x)))


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize(
    "planted, name, order",
    [
        (OnePercentOff(), "OnePercentOff", 1),
        (FrozenSlope(), "FrozenSlope", 2),
        (WrongFastPath(), "WrongFastPath", 1),
        (WrongGeneralRule(), "WrongGeneralRule", 1),
        (NotANumber(), "NotANumber", 1),
        (WrongFunction.apply, "WrongFunction", 1),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_names_a_wrong_rule_deep_in_a_model(planted, name, order, fast, rng):
    pattern = rf"(?s)order {order} is wrong.*own rule is wrong is {name} .*self\.planted\("
    with pytest.raises(GradcheckError, match=pattern):
        check_gradients(Deep(planted), lucid.randn(2, 3), fast=fast)


@pytest.mark.parametrize("fast", [False, True])
def test_passes_the_same_model_with_a_right_rule_and_leaves_it_alone(fast, device, rng):
    model = Deep(Sine()).to(device)
    before = [(p.dtype, p.tolist()) for p in model.parameters()]
    check_gradients(model, lucid.randn(2, 3, device=device), fast=fast)
    assert [(p.dtype, p.tolist()) for p in model.parameters()] == before
    assert all(p.grad is None for p in model.parameters())


@pytest.mark.parametrize("device", ["gpu"], indirect=True)
def test_names_a_rule_that_is_wrong_only_on_the_gpu(device, rng):
    with pytest.raises(GradcheckError, match=r"(?s)on 'gpu'.*own rule is wrong is WrongOnGpu"):
        check_gradients(Deep(WrongOnGpu()).to(device), lucid.randn(2, 3, device=device))


def test_names_the_first_of_two_wrong_rules(rng):
    with pytest.raises(GradcheckError, match=r"wrong is WrongFastPath \(operation \d+ of"):
        check_gradients(lambda x: OnePercentOff()(WrongFastPath()(x.exp())), lucid.rand(2))


@pytest.mark.parametrize("fast", [False, True])
def test_shows_the_input_the_index_and_both_values(fast):
    b = lucid.zeros(2, 3)
    b[1, 2] = 1.0  # the only place where the cosine is not 1
    with pytest.raises(GradcheckError) as caught:
        check_gradients(lambda a, b: a + WrongFastPath()(b), lucid.ones(()), b, fast=fast)
    message = str(caught.value)
    assert "input 1 (shape (2, 3)), at index [1, 2]" in message
    analytic, numeric = (
        float(re.search(rf"{w} +(\S+)", message)[1]) for w in ("analytic", "numeric")
    )
    assert numeric / analytic == pytest.approx(np.cos(1))


def test_points_to_a_detach_when_every_rule_is_right():
    with pytest.raises(GradcheckError, match=r"own rule is right.*detach\(\)"):
        check_gradients(lambda x: x * x.detach(), lucid.ones(2))


def test_tells_a_kink_from_a_wrong_rule():
    with pytest.raises(GradcheckError, match="kink"):
        check_gradients(nn.functional.relu, lucid.zeros(2))


def test_handles_randomness_buffers_closures_and_integer_inputs(rng):
    model = nn.Sequential(nn.Embedding(4, 2), nn.BatchNorm1d(2), nn.Dropout(0.5))
    check_gradients(model, lucid.tensor([0, 3, 1, 3]))
    assert model[1].num_batches_tracked.item() == 0
    layer = nn.Linear(2, 2)
    check_gradients(lambda x: layer(x).tanh() @ lucid.ones(2), lucid.rand(2))


def test_complex_inputs(rng):
    check_gradients(lambda z: (z * z).exp().abs(), lucid.tensor([0.3 + 0.4j, -0.2j]))


def test_pytorch_spellings(rng):
    x = lucid.rand(2, dtype=lucid.float64, requires_grad=True)
    assert gradcheck(FrozenSlope(), (x,)) and gradgradcheck(Sine(), x, fast_mode=True)
    assert not gradgradcheck(FrozenSlope(), x, raise_exception=False)
    assert not gradcheck(OnePercentOff(), x, raise_exception=False)


def test_refuses_to_check_nothing():
    with pytest.raises(ValueError, match="no tensor that requires grad"):
        gradcheck(lucid.sin, lucid.ones(2))
    with pytest.raises(ValueError, match="returned no floating-point tensor"):
        check_gradients(lambda x: x > 0, lucid.ones(2))
    with pytest.raises(ValueError, match="not finite"):
        check_gradients(lucid.log, -lucid.ones(2))
