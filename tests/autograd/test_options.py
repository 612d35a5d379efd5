"""A call of a user's operation takes a snapshot of its options."""

import argparse
import collections
import contextvars
import dataclasses
import io
import pickle

import numpy as np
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


@dataclasses.dataclass
class Settings:
    factor: float


class Plain:
    factor = 2.0


class Reading(lucid.Operation):
    def __init__(self, option, read):
        self.option, self.read = option, read

    def forward(self, xp, x):
        return x * self.read(self.option)

    def __grad__(self, xp, grad, x):
        return (grad * self.read(self.option),)


# The option, how it is read, and how it changes from 2 to 3.
NESTED = {
    "list": (lambda: [2.0], lambda o: o[-1], lambda o: o.append(3.0)),
    "dict": (lambda: {"a": [2.0]}, lambda o: o["a"][0], lambda o: o["a"].__setitem__(0, 3.0)),
    "set": (lambda: {1, 2}, len, lambda o: o.add(3)),
    "array": (lambda: np.array([2.0]), lambda o: o.item(), lambda o: o.fill(3)),
    "tensor": (lambda: (lucid.tensor(2.0),), lambda o: o[0].item(), lambda o: o[0].add_(1)),
    "record": (lambda: Settings(2.0), lambda o: o.factor, lambda o: setattr(o, "factor", 3.0)),
    "arguments": (lambda: argparse.Namespace(v=2.0), lambda o: o.v, lambda o: setattr(o, "v", 3.0)),
    "object": (Plain, lambda o: o.factor, lambda o: setattr(o, "factor", 3.0)),
    "deque": (lambda: collections.deque([2.0]), lambda o: o[-1], lambda o: o.append(3.0)),
    "read-only view": (
        lambda: np.broadcast_to(np.array([2.0]), 1),
        lambda o: o.item(),
        lambda o: o.base.fill(3),
    ),
    "transposed": (
        lambda: lucid.tensor([[0, 2], [3, 0]]),
        lambda o: o[0, 1].item(),
        lambda o: o.t_(),
    ),
    "operation": (lambda: Times(2.0), lambda o: o.factor, lambda o: setattr(o, "factor", 3.0)),
}


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("name", NESTED)
def test_the_inside_of_an_option_changes_after_a_call(name, create_graph):
    make, read, change = NESTED[name]
    x, op = leaf(), Reading(make(), read)
    first = op(x)
    change(op.option)
    assert autograd.grad(first + op(x), x, create_graph=create_graph).tolist() == [5, 5]
    assert read(op.option) == 3


def test_a_tensor_option_written_through_an_alias_names_the_write():
    x, w = leaf(), lucid.full((2,), 2.0)
    y = Times(w)(x)
    w[0] = 5
    with pytest.raises(lucid.BackwardError, match="index assignment"):
        y.backward()


def test_a_tracked_tensor_inside_an_option_is_refused():
    with pytest.raises(TypeError, match=r"self\.factor requires grad"):
        Times({"scale": leaf()})(leaf())


def test_logs_and_counters_reach_their_owner():
    class Counted(lucid.Operation):
        def __init__(self):
            self.log, self.counts, self.total = [], {"forward": 0, "backward": 0}, lucid.zeros(())

        def forward(self, xp, x):
            self.log.append("forward")
            self.counts["forward"] += 1
            self.last_shape = x.shape
            return x * 1

        def __grad__(self, xp, grad, x):
            self.log.append("backward")
            self.counts["backward"] += 1
            self.total += 1
            self.last_grad = grad
            return (grad,)

    op = Counted()
    op(op(op(leaf()))).sum().backward()
    assert op.log == ["forward"] * 3 + ["backward"] * 3
    assert (op.counts, op.total.item()) == ({"forward": 3, "backward": 3}, 3)
    assert (op.last_shape, op.last_grad.tolist()) == ((2,), [1, 1])


def test_an_intermediate_in_a_cache_is_refused_for_a_second_derivative():
    class Cached(lucid.Operation):
        def __init__(self):
            self.cache = {}

        def forward(self, xp, x):
            self.cache["out"] = xp.exp(x)
            return self.cache["out"]

        def __grad__(self, xp, grad, x):
            return (grad * self.cache["out"],)

    x = leaf()
    with pytest.raises(lucid.BackwardError, match="wrong second derivative"):
        autograd.grad(Cached()(x), x, create_graph=True)


@pytest.mark.parametrize("slots", [False, True])
def test_options_may_have_any_name(slots):
    names = "name save _saved _shape _parents _tick _dtypes _complex _is_view _targets _kind _copy"
    fields = [("factor", float), *((name, str, "mine") for name in names.split())]
    op, x = dataclasses.make_dataclass("Odd", fields, bases=(Times,), slots=slots)(2.0), leaf()
    with lucid.profiler.profile(), autograd.detect_anomaly():
        assert autograd.grad(op(x), x, create_graph=True).tolist() == [2, 2]
    assert op._saved == op.name == "mine"


def test_grad_fn_shows_the_call_as_it_was_made():
    x, op = leaf(), Times(2.0)
    y = op(x.exp())
    op.factor = 3.0
    fn = y.grad_fn
    assert fn is y.grad_fn and (type(fn), fn.factor, fn.name()) == (Times, 2.0, "Times")
    del y
    ((inner, _),) = fn.next_functions
    assert inner.name() == "Exp" and inner.next_functions[0][0].variable is x


def test_a_class_attribute_that_changes_after_a_call():
    class Shared(Times):
        factor = 2.0
        __init__ = object.__init__

    x, op = leaf(), Shared()
    first, Shared.factor = op(x), 3.0
    assert autograd.grad(first + op(x), x).tolist() == [5, 5]
    assert "factor" not in vars(op)


class Square(lucid.Operation):
    def cpu(self, x):
        self.keep(2 * x)
        return x * x

    def __grad_cpu__(self, grad, x):
        return (grad * self.slope,)


class LazyBuffer(Square):
    slope = None

    def keep(self, slope):
        self.slope = np.zeros_like(slope) if self.slope is None else self.slope
        self.slope[...] = slope


class BoundMethod(Square):
    def __init__(self):
        self.keep = self.store

    def store(self, slope):
        self.slope = slope


class ClearedCache(Square):
    def __init__(self):
        self.cache = {}

    def keep(self, slope):
        self.cache["slope"] = slope

    @property
    def slope(self):
        slope, self.cache["slope"] = self.cache["slope"], None
        return slope


class Finalized(BoundMethod):
    def __init__(self):
        self.log = io.StringIO()

    def keep(self, slope):
        self.slope = slope
        self.log.write(".")

    def __del__(self):
        self.log.close()


@pytest.mark.parametrize("make", [LazyBuffer, BoundMethod, ClearedCache, Finalized])
def test_each_call_of_one_instance_keeps_its_own_intermediates(make):
    x, op = leaf(), make()
    for _ in range(2):
        y = op(op(x))
        assert y.grad_fn.name() == make.__name__
        assert autograd.grad(y, x).tolist() == [4, 32]


def test_a_property_does_not_convert_its_value_again():
    class Doubled(Times):
        factor = property(
            lambda op: vars(op)["factor"], lambda op, v: vars(op).update(factor=2 * v)
        )

    x, op = leaf(), Doubled(1.0)
    y, op.factor = op(x), 5.0
    assert (y.tolist(), autograd.grad(y, x).tolist(), op.factor) == ([2, 4], [2, 2], 10)


def test_what_save_keeps_is_freed_by_backward():
    class Saving(Square):
        def keep(self, slope):
            self.save(slope=slope)

    (op := Saving())(leaf()).backward()
    assert op.slope is None


@pytest.mark.parametrize("route", ["numpy", "buffer", "number"])
def test_a_slope_that_left_the_graph_has_no_second_derivative_of_zero(route):
    class Leaky(lucid.Operation):
        def __init__(self):
            self.slope = np.zeros(1, np.float32) if route == "buffer" else None

        def cpu(self, x):
            if route == "buffer":
                self.slope[...] = 2 * x
            elif route == "number":
                self.slope = 2 * x.item()
            return x * x

        def __grad__(self, xp, grad, x):
            return (grad * xp.asarray(2 * np.asarray(x) if route == "numpy" else self.slope),)

    x = lucid.ones(1, requires_grad=True)
    with pytest.raises(RuntimeError, match="does not require grad"):
        autograd.grad(autograd.grad(Leaky()(x), x, create_graph=True), x)
