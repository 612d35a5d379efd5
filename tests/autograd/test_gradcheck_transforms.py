"""The gradient checker on the rules for forward mode and `vmap`."""

import pytest
from checking import wide_leaf

import lucid
from lucid import nn
from lucid.autograd import Function, GradcheckError, gradcheck, gradgradcheck
from lucid.nn import functional as F
from lucid.testing import check_gradients

BOTH = {"forward": True, "batched": True}


def same(x):
    return x


class Wave(lucid.Operation):
    """`sin(a) * b`, whose rules pass their results through the given functions."""

    def __init__(self, jvp=same, batch=same):
        self.jvp, self.batch = jvp, batch

    def forward(self, xp, a, b):
        return xp.sin(a) * b

    def __grad__(self, xp, grad, a, b):
        return grad * xp.cos(a) * b, grad * xp.sin(a)

    def __jvp__(self, xp, tangents, out, a, b):
        slopes = zip(tangents, (xp.cos(a) * b, xp.sin(a)), strict=True)
        return self.jvp(sum(t * slope for t, slope in slopes if t is not None))

    def __batch__(self, xp, batched, a, b):
        return self.batch(xp.apply(self, a, b))


def wave_function(jvp=same, batch=same):
    class Wave(Function):
        @staticmethod
        def forward(ctx, a, b):
            ctx.save_for_backward(a, b)
            return a.sin() * b

        @staticmethod
        def backward(ctx, grad):
            a, b = ctx.saved_tensors
            return grad * a.cos() * b, grad * a.sin()

        @staticmethod
        def jvp(ctx, da, db):
            a, b = ctx.saved_tensors
            return jvp(da * a.cos() * b + db * a.sin())

        @staticmethod
        def vmap(info, in_dims, a, b):
            return batch(Wave.apply(a, b)), 0

    return Wave.apply


FAULTS = {
    "tangent's sign": ("forward mode", {"jvp": lambda t: -t}),
    "tangent off by 1%": ("forward mode", {"jvp": lambda t: 1.01 * t}),
    "examples mixed": ("under vmap", {"batch": lambda y: y.flip(0)}),
    "batch's shape": ("has the shape", {"batch": lambda y: y[:, :1]}),
    "batch untracked": ("wrong for gradient", {"batch": lucid.detach}),
}


@pytest.mark.parametrize("scale", [1e-9, 1e9])
@pytest.mark.parametrize("make", [Wave, wave_function])
def test_planted_rules(make, scale):
    def check(op):
        a, b = wide_leaf([0.4, 1.1]), wide_leaf([2.0, -0.7])
        check_gradients(lambda a, b: scale * op(a, b), a, b, order=1, fast=scale > 1, **BOTH)

    check(make())
    for words, rules in FAULTS.values():
        with pytest.raises(GradcheckError, match=f"(?s){words}.*own rule is wrong is Wave"):
            check(make(**rules))


@pytest.mark.parametrize("fault", ["tangent's sign", "examples mixed"])
def test_a_wrong_rule_beside_far_larger_terms(fault, device):
    op, x = Wave(**FAULTS[fault][1]), lucid.tensor([0.4, 1.1], device=device)
    check_gradients(lambda x: x + 1e-6 * op(x, x), x)
    with pytest.raises(GradcheckError, match="own rule is wrong is Wave"):
        check_gradients(lambda x: x + 1e-6 * op(x, x), x, **BOTH)


def test_a_batch_rule_that_takes_every_input_for_batched():
    class Forgetful(Wave):
        def __batch__(self, xp, batched, a, b):
            return xp.stack([xp.sin(a[i]) * b[i] for i in range(len(a))])

    with pytest.raises(GradcheckError, match="vmap over argument 0 is wrong"):
        check_gradients(Forgetful(), lucid.rand(3), lucid.rand(3), order=1, batched=True)


@pytest.mark.parametrize(
    "function",
    [
        nn.Sequential(nn.Linear(3, 2), nn.Dropout(), nn.LayerNorm(2)),
        lambda x: x.softmax(1).sum(1) - 1,
        lambda x: F.binary_cross_entropy(x, lucid.ones(2, 3)),
        lambda x: lucid.linalg.cholesky(x @ x.T + lucid.eye(2)),
        lambda x: (x.mul_(2) * 1j).exp(),
    ],
)
def test_right_functions_pass(function):
    check_gradients(function, lucid.rand(2, 3), fast=True, **BOTH)


def test_pytorch_s_keywords():
    class Reversing(Function):
        """The identity, whose rules give the examples of a batch in reverse."""

        @staticmethod
        def forward(ctx, x):
            return x.clone()

        @staticmethod
        def backward(ctx, grad):
            return wave_function(batch=lambda y: y.flip(0))(lucid.tensor(1.5707963), grad)

        jvp = backward

    inputs = wide_leaf([0.4, 1.1]), wide_leaf([2.0, -0.7])
    batched = {"check_batched_grad": True, "check_batched_forward_grad": True}
    assert gradcheck(wave_function(), inputs, check_forward_ad=True, **batched)
    assert gradgradcheck(wave_function(), inputs, check_fwd_over_rev=True, check_batched_grad=True)
    wrong, quiet = wave_function(jvp=lambda t: -t), {"raise_exception": False}
    assert gradcheck(wrong, inputs)
    assert not gradcheck(wrong, inputs, check_forward_ad=True, check_backward_ad=False, **quiet)
    squared = lambda a, b: wrong(a, b).square()  # noqa: E731
    assert not gradgradcheck(squared, inputs, check_fwd_over_rev=True, **quiet)
    assert gradcheck(Reversing.apply, inputs[0], check_forward_ad=True)
    assert not gradcheck(Reversing.apply, inputs[0], check_batched_forward_grad=True, **quiet)


class NeedsBoth(Wave):
    def __jvp__(self, xp, tangents, out, a, b):
        if any(tangent is None for tangent in tangents):
            return None
        return super().__jvp__(xp, tangents, out, a, b)


class OneAtATime(Wave):
    def __jvp__(self, xp, tangents, out, a, b):
        first = tangents if tangents[0] is None else (tangents[0], None)
        return super().__jvp__(xp, first, out, a, b)


class OfSizes(Wave):
    def __jvp__(self, xp, tangents, out, a, b):
        return super().__jvp__(xp, [t if t is None else t.abs() for t in tangents], out, a, b)


@pytest.mark.parametrize("operation", [NeedsBoth, OneAtATime, OfSizes])
def test_a_rule_that_is_right_for_only_some_tangents(operation):
    with pytest.raises(GradcheckError, match="is wrong"):
        check_gradients(operation(), lucid.randn(3), lucid.randn(3), forward=True)
