"""A call of a user's operation takes a snapshot of its options."""

import contextvars
import dataclasses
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
