"""Custom operations written as subclasses of `lucid.Operation`."""

import contextlib

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lucid
from lucid import autograd
from lucid.testing import check_gradients


def leaf(values, device="cpu"):
    return lucid.tensor(values, requires_grad=True, device=device)


def with_rule(rule, **members):
    members = {"forward": lambda self, xp, x: x * 2, "__grad__": rule, **members}
    return type("Custom", (lucid.Operation,), members)()


class Hypot(lucid.Operation):
    saves = (0, 1, "out")

    def forward(self, xp, a, b):
        return xp.sqrt(a * a + b * b)

    def __grad__(self, xp, grad, a, b, out):
        need_a, need_b = self.needs_input_grad
        return grad * a / out if need_a else None, grad * b / out if need_b else None


class SinCos(lucid.Operation):
    saves = ("out",)

    def forward(self, xp, x):
        return xp.sin(x), xp.cos(x)

    def __grad__(self, xp, grad, out):
        return (grad[0] * out[1] - grad[1] * out[0],)


class KeptSigmoid(lucid.Operation):
    saves = ()

    def __init__(self, by_attribute):
        self.by_attribute = by_attribute

    def forward(self, xp, x):
        y = xp.sigmoid(x)
        if self.by_attribute:
            self.slope = y * (1 - y)
        else:
            self.save(slope=y * (1 - y))
        return y

    def __grad__(self, xp, grad):
        return (grad * self.slope,)


def test_the_engine_undoes_broadcasting(device, rng):
    a, b = lucid.rand(2, 1, device=device) + 1, lucid.rand(3, device=device)
    check_gradients(Hypot(), a, b, order=3)


def test_numbers_pass_through():
    x = leaf(3.0)
    assert_allclose(autograd.grad(Hypot()(x, 4), x).item(), 0.6, rtol=1e-6)


def test_several_outputs_with_zeros_for_the_unused(device, rng):
    x = lucid.rand(3, device=device)
    check_gradients(SinCos(), x, order=3)
    check_gradients(lambda x: SinCos()(x)[1], x)


@pytest.mark.parametrize("by_attribute", [False, True])
def test_an_intermediate_serves_one_order_and_is_refused_for_two(by_attribute, device):
    x = leaf(0.0, device)
    assert autograd.grad(KeptSigmoid(by_attribute)(x), x).item() == 0.25
    with pytest.raises(lucid.BackwardError, match=r"self\.slope.*wrong second derivative"):
        autograd.grad(KeptSigmoid(by_attribute)(x), x, create_graph=True)


def test_device_entry_points_and_fast_rules(device):
    class Split(lucid.Operation):
        def cpu(self, x):
            return x + 1

        def gpu(self, x):
            return x + 2

        def __grad_cpu__(self, grad, x):
            return (grad * 3,)

        def __grad_gpu__(self, grad, x):
            return (grad * 4,)

    x = leaf(0.0, device)
    y = Split()(x)
    found = y.item(), autograd.grad(y, x, retain_graph=True).item()
    assert found == {"cpu": (1, 3), "gpu": (2, 4)}[device]
    with pytest.raises(lucid.BackwardError, match="defines no __grad__"):
        autograd.grad(y, x, create_graph=True)


@pytest.mark.parametrize("forward", [lambda self, xp, x: x, lambda self, xp, x: x[::-1]])
def test_a_result_never_shares_its_inputs_memory(forward):
    x = lucid.ones(2)
    with_rule(None, forward=forward)(x)[0] = 5
    assert x.tolist() == [1, 1]


@pytest.mark.parametrize(
    "rule, message",
    [
        (lambda self, xp, grad, x: (grad, grad), "2 gradients for 1 inputs"),
        (lambda self, xp, grad, x: (grad[:1],), r"shape \(1,\) for an input of shape \(2,\)"),
        (lambda self, xp, grad, x: (2.0,), "of type float"),
        (lambda self, xp, grad, x: (lucid.ones(2),), "from its arguments"),
    ],
)
def test_a_malformed_rule_is_named(rule, message):
    with pytest.raises(lucid.BackwardError, match=f"Custom.*{message}"):
        with_rule(rule)(leaf([1.0, 2.0])).backward()


def test_a_rule_that_leaves_the_graph_is_refused_under_create_graph():
    x = leaf([1.0])
    y = with_rule(lambda self, xp, grad, x: (np.asarray(grad) * 2,))(x)
    with pytest.raises(lucid.BackwardError, match="from its arguments"):
        autograd.grad(y, x, create_graph=True)


def test_complex_values_are_refused_by_a_rule_that_does_not_know_them():
    with pytest.raises(lucid.BackwardError, match="complex"):
        Hypot()(leaf([1j]), 2).abs().backward()


def test_malformed_calls():
    with pytest.raises(TypeError, match="Hypot: expected at least one tensor"):
        Hypot()(3, 4)
    with pytest.raises(TypeError, match="forward must return arrays, got list"):
        with_rule(None, forward=lambda self, xp, x: [1.0])(lucid.ones(1))


@pytest.mark.parametrize("create_graph", [False, True])
def test_a_rule_that_changes_its_gradient_spoils_no_other(create_graph, device):
    class Double(lucid.Operation):
        def forward(self, xp, x):
            return x * 2

        def __grad__(self, xp, grad, x):
            grad *= 2
            return (grad,)

    x = lucid.ones(1, device=device, requires_grad=True)
    y = x * 1 + Double()(x)
    if device == "cpu" and not create_graph:
        with pytest.raises(lucid.BackwardError, match=r"Double.*read-only"):
            y.backward()
    else:
        assert lucid.autograd.grad(y, x, create_graph=create_graph).tolist() == [3]


def test_a_forward_cannot_change_its_input(device):
    class Double(lucid.Operation):
        def forward(self, xp, x):
            x *= 2
            return x

    x = lucid.ones(1, device=device)
    with contextlib.suppress(ValueError):  # NumPy refuses, and MLX changes a copy
        Double()(x)
    assert x.tolist() == [1]


def test_each_use_of_an_instance_keeps_its_own_cache(device):
    class Times(lucid.Operation):
        def __init__(self):
            self.cache = {}

        def forward(self, xp, x, factor):
            self.cache["factor"] = factor
            return x * factor

        def __grad__(self, xp, grad, *_):
            return grad * self.cache["factor"], None

    times, x = Times(), lucid.ones(1, device=device, requires_grad=True)
    y = times(x, x.new_full((1,), 2)) + times(x, x.new_full((1,), 30))
    assert lucid.autograd.grad(y, x).tolist() == [32]


def test_an_option_cannot_need_a_gradient():
    class Scaled(lucid.Operation):
        def __init__(self, scale):
            self.scale = scale

    with pytest.raises(TypeError, match=r"Scaled: self.scale requires grad"):
        Scaled(lucid.ones(1, requires_grad=True))(lucid.ones(1))


@pytest.mark.parametrize("saves", [("x",), ("output",), "out", 0, (1,), (-2,), (None,)], ids=repr)
def test_saves_that_name_no_value_are_refused(saves, device):
    op = with_rule(lambda self, xp, grad, x: (grad * x,), saves=saves)
    with pytest.raises(ValueError, match='Custom: saves must be a tuple of "out" and positions'):
        op(leaf([1.0], device))
