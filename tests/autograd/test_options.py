"""A call of a user's operation takes a snapshot of its options."""

import contextvars
import dataclasses
import pickle

import pytest

import lucid
from lucid import autograd, nn


def leaf():
    return lucid.tensor([1.0, 2.0], requires_grad=True)


class Times(lucid.Operation):
    def __init__(self, factor):
        self.factor = factor

    def forward(self, xp, x):
        return x * xp.asarray(self.factor)

    def __grad__(self, xp, grad, x):
        return (grad * xp.asarray(self.factor),)


def test_an_option_that_changes_after_a_call():
    x, op = leaf(), Times(2.0)
    first = op(x)
    op.factor = 3.0
    assert autograd.grad(first + op(x), x).tolist() == [5, 5]


@pytest.mark.parametrize("options", [{}, {"unsafe_hash": True}, {"frozen": True}], ids=str)
def test_operations_that_compare_equal(options):
    @dataclasses.dataclass(**options)
    class Scale(Times):
        factor: float
        name: str = "gate"

    x, w = leaf(), leaf()
    (Scale(2.0)(x) + Scale(2.0)(w.half())).sum().backward()
    assert x.grad.tolist() == w.grad.tolist() == [2, 2]


def test_a_module_that_has_used_its_operation_can_be_pickled():
    layer = nn.Linear(2, 2)
    layer.op = Times(2.0)
    layer.op(layer(leaf())).sum().backward()
    assert pickle.loads(pickle.dumps(layer)).op.factor == 2


def test_a_tensor_option_that_is_written_before_backward():
    x, w = leaf(), lucid.full((2,), 2.0)
    y = Times(w)(x)
    w.mul_(5)
    try:
        assert autograd.grad(y, x).tolist() == [2, 2]
    except lucid.BackwardError as error:
        assert "mul_" in str(error)


def test_custom_code_sees_the_callers_context():
    setting, seen = contextvars.ContextVar("setting", default=None), []

    class Peek(autograd.Function):
        @staticmethod
        def forward(ctx, x):
            seen.append(setting.get())
            return x * 1

    setting.set("mine")
    Peek.apply(leaf())
    assert seen == ["mine"]
