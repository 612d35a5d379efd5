"""Outer state that changes is followed, and effects are never dropped."""

import abc
import argparse
import collections
import contextlib
import contextvars
import datetime
import functools
import gc
import io
import logging
import os
import pkgutil
import sys
import time
import types
import warnings

import numpy as np
import pytest
from compile.comparing import CALLS, assert_replayed, compared, needs_extension, replays

import lucid
from lucid import nn
from lucid.nn._modules.hooks import register_module_forward_hook

pytestmark = needs_extension


class Slotted:
    __slots__ = ("value",)


class WithProperty:
    shared = 1.0

    def __init__(self):
        self._value = 1.0

    @property
    def value(self):
        return self._value * self.shared


def outer_states():
    """Yield a function that reads some state, and one that changes it."""
    box = Slotted()
    box.value = 1.0
    yield lambda: box.value, lambda: setattr(box, "value", 2.0)
    a, b = WithProperty(), type("Child", (WithProperty,), {})()
    yield lambda: a.value, lambda: setattr(a, "_value", 2.0)
    yield lambda: b.value, lambda: setattr(type(b), "shared", 2.0)
    c = WithProperty()
    yield lambda: c.value, lambda: setattr(c, "shared", 2.0)
    options = argparse.Namespace(layer0=1.0)
    yield lambda: getattr(options, f"layer{0}"), lambda: setattr(options, "layer0", 2.0)
    rare = types.SimpleNamespace()
    yield lambda: getattr(rare, "gain", 1.0), lambda: setattr(rare, "gain", 2.0)
    every = types.SimpleNamespace(a=1.0)
    yield lambda: sum(vars(every).values()), lambda: setattr(every, "a", 2.0)
    nested = {"a": [1.0, (2.0, [3.0])]}
    yield lambda: nested["a"][1][1][0], lambda: nested["a"][1][1].insert(0, 5.0)
    order = collections.OrderedDict(a=1.0, b=2.0)
    yield lambda: next(iter(order.values())), lambda: order.move_to_end("a")
    members = {1}
    yield lambda: sum(members), lambda: (members.clear(), members.add(2))
    zero = [0.0]
    yield lambda: np.copysign(1, zero[0]).item(), lambda: zero.__setitem__(0, -0.0)
    array = np.ones(2)
    yield lambda: float(array.sum()), lambda: array.fill(3)
    yield lambda: lucid.tensor(array).float().sum(), lambda: array.fill(4)

    def with_default(value=1.0):
        return value

    yield with_default, lambda: setattr(with_default, "__defaults__", (2.0,))
    module = types.ModuleType("settings")
    module.gain = 1.0
    yield lambda: module.gain, lambda: setattr(module, "gain", 2.0)
    tagged = lucid.ones(())
    tagged.gain = 1.0
    yield lambda: tagged.gain, lambda: setattr(tagged, "gain", 2.0)
    plain = lucid.ones(())
    yield lambda: getattr(plain, "gain", 1.0), lambda: setattr(plain, "gain", 2.0)
    optimizer = lucid.optim.SGD([lucid.ones(1, requires_grad=True)], lr=1.0)
    yield lambda: optimizer.param_groups[0]["lr"], lambda: optimizer.param_groups[0].update(lr=2.0)
    held = [lucid.ones(())]
    gains = {id(held[0]): 2.0}
    yield lambda: gains.get(id(held[0]), 1.0), lambda: held.insert(0, lucid.ones(()))
    weight = lucid.ones((), requires_grad=True)
    yield lambda: 1.0 + (weight.grad is None), lambda: weight.backward()
    later = types.ModuleType("later")
    yield lambda: getattr(later, "gain", 1.0), lambda: setattr(later, "gain", 2.0)
    named = argparse.Namespace(act="a")
    yield lambda: len("{.act}".format(named)), lambda: setattr(named, "act", "bb")  # noqa: UP032
    number = type("Number", (float,), {})(1.0)
    number.gain = 1.0
    yield lambda: number.gain, lambda: setattr(number, "gain", 2.0)
    swapped = WithProperty()
    yield (
        lambda: getattr(swapped, "gain", 1.0),
        lambda: setattr(swapped, "gain", vars(swapped).pop("_value") * 2),
    )
    twice = lucid.ones(())
    twice.gain = 1.0
    yield lambda: twice.gain + getattr(twice, "more", 0), lambda: setattr(twice, "more", 2.0)
    shown = {"gain": 1.0}
    proxy = types.MappingProxyType(shown)
    yield lambda: proxy["gain"], lambda: shown.update(gain=2.0)
    variable = contextvars.ContextVar("gain", default=1.0)
    yield variable.get, lambda: variable.set(2.0)
    default = [1.0]
    unset = contextvars.ContextVar("gains", default=default)
    yield lambda: unset.get()[0], lambda: default.insert(0, 2.0)
    point = type("Point", (), {"__match_args__": ("first",), "first": 1.0})

    def matched(value=point()):  # noqa: B008
        match value:
            case point(found):
                return found

    yield matched, lambda: setattr(point, "first", 2.0)
    partial = functools.partial(len)
    partial.gain = 1.0
    yield lambda: partial.gain, lambda: setattr(partial, "gain", 2.0)
    rows, whole = np.ones(1, [("gain", float)]), np.ones(2)
    row, rest = rows[0], whole[1:]
    yield lambda: float(row["gain"]), lambda: rows.fill((2,))
    yield lambda: float(rest.base[0]), lambda: whole[:1].fill(2)
    abstract = abc.ABCMeta("Abstract", (), {})
    yield lambda: 1.0 + isinstance(box, abstract), lambda: abstract.register(Slotted)
    heir = type("Heir", (WithProperty,), {})
    yield lambda: heir.shared, lambda: setattr(heir, "__bases__", (type("B", (), {"shared": 2}),))
    stepped = lucid.ones(1, requires_grad=True)
    stepped.grad, adam = lucid.ones(1), lucid.optim.Adam([stepped])
    adam.step()
    yield lambda: adam.state[stepped]["step"], adam.step
    yield lambda: vars(adam)["state"][stepped]["step"], adam.step
    act = nn.LeakyReLU()
    yield lambda: act(-lucid.ones(())), lambda: setattr(act, "negative_slope", 0.5)


@pytest.mark.parametrize("number", range(len(list(outer_states()))))
def test_a_change_of_outer_state_is_followed(number):
    def scenario(wrap):
        read, change = list(outer_states())[number]
        body = wrap(lambda x: x * read())
        seen = [body(lucid.ones(2)) for _ in range(4)]
        change()
        seen += [body(lucid.ones(2)) for _ in range(4)]
        assert not seen[0].equal(seen[-1])
        return seen

    assert_replayed(scenario)


def test_a_rebound_tensor_needs_no_new_recording():
    body = lucid.compile(lambda: batch * 2, fullgraph=True)
    for i in range(CALLS):
        batch = lucid.full((2,), float(i))
        assert body().tolist() == [2 * i] * 2
    assert replays(body) == CALLS - 2


def test_settings_are_followed():
    def scenario(wrap):
        body, layer = wrap(lambda x: x + lucid.ones(2) / 3), wrap(nn.Identity())
        seen = [f(lucid.ones(2)) for f in (body, layer) * 4]
        handle = register_module_forward_hook(lambda m, args, out: out * 2)
        lucid.set_default_dtype(lucid.float64)
        try:
            return seen, body(lucid.ones(2, dtype=lucid.float32)), layer(seen[0])
        finally:
            lucid.set_default_dtype(lucid.float32)
            handle.remove()

    assert_replayed(scenario)


def test_a_patch_of_a_function_that_a_layer_calls_is_followed(monkeypatch):
    layer = lucid.compile(nn.Linear(2, 2))
    for _ in range(CALLS):
        layer(lucid.ones(2))
    monkeypatch.setattr(nn.functional, "linear", lambda x, weight, bias: -x)
    assert layer(lucid.ones(2)).tolist() == [-1, -1]


def test_a_patch_of_the_call_of_every_module_is_followed(monkeypatch):
    body, layer = lucid.compile(lambda x: layer(x)), nn.ReLU()
    for _ in range(CALLS):
        body(lucid.ones(2))
    monkeypatch.setattr(nn.Module, "__call__", lambda self, x: -self.forward(x))
    assert [body(lucid.ones(1)).item() for _ in range(CALLS)] == [-1] * CALLS


def test_a_logger_is_no_effect_until_it_logs(caplog):
    log, options = logging.getLogger("quiet"), types.SimpleNamespace(gain=2)

    @lucid.compile
    def body(x):
        log.debug("called")
        return x * vars(options)["gain"]

    with caplog.at_level(logging.INFO, "quiet"):
        for _ in range(CALLS):
            body(lucid.ones(2))
    assert replays(body) > 0, body.explain()
    with caplog.at_level(logging.DEBUG, "quiet"), pytest.warns(UserWarning, match="runs eagerly"):
        for _ in range(CALLS):
            body(lucid.ones(2))
    assert caplog.messages == ["called"] * CALLS


@pytest.mark.parametrize(
    "prepare, reason",
    [
        (lambda layer: layer.register_full_backward_hook(lambda *_: None), "has a backward hook"),
        (lambda layer: layer.weight.register_hook(abs), "the hook of an outer tensor"),
        (lambda layer: setattr(layer, "last", layer.bias * 2), "the graph of an outer tensor"),
    ],
)
def test_what_keeps_a_backward_eager_is_named(prepare, reason):
    prepare(layer := nn.Linear(2, 2))
    body = lucid.compile(lambda x: layer(x).sum().backward())
    with pytest.warns(UserWarning, match=reason):
        for _ in range(CALLS):
            body(lucid.ones(2))
    assert layer.weight.grad.tolist() == [[CALLS] * 2] * 2


def test_cached_parametrizations_are_not_computed_again():
    def scenario(wrap):
        layer = nn.utils.parametrize.register_parametrization(
            nn.Linear(4, 4), "weight", nn.Dropout()
        )
        body = wrap(layer)
        seen = [body(lucid.ones(4)) for _ in range(CALLS)]
        with nn.utils.parametrize.cached():
            return seen, body(lucid.ones(4)), body(lucid.ones(4))

    assert_replayed(scenario)


def effects():
    stream, log, layer = io.StringIO(), logging.getLogger("unused"), nn.Identity()
    names, tensor, generator = types.SimpleNamespace(n0=0), lucid.zeros(1), (i for i in range(99))
    weight = lucid.ones(1, requires_grad=True)
    schedule = lucid.optim.lr_scheduler.StepLR(lucid.optim.SGD([weight]), 1)

    def counting(x):
        counting.calls += 1

    def quicker(x):
        (group,) = schedule.optimizer.param_groups
        old, group["lr"] = group["lr"], 1.0
        schedule.optimizer.step()
        group["lr"] = old

    def recovering(x):
        with contextlib.suppress(RuntimeError):
            return lucid.linalg.cholesky(-x.diag())

    counting.calls, array, config = 0, np.ones(2), functools.cache(lambda: {"gain": 1.0})
    shared = lucid.from_numpy(array)
    kept = weight * 2
    kept.retain_grad()
    return [
        lambda x: kept.grad is None,
        lambda x: x._version,
        lambda x: x.detach_(),
        lambda x: x._is_view(),
        counting,
        quicker,
        recovering,
        lambda x: x * config()["gain"],
        lambda x: shared.copy_(x) * array.sum(),
        lambda x: x.as_strided((1,), (1,), 0),
        lambda x: lucid.use_deterministic_algorithms(False),
        lambda x: stream.write("a"),
        lambda x: sys.stdout.flush(),
        lambda x: log.warning("a"),
        lambda x: time.time(),
        lambda x: datetime.datetime.now().year,
        lambda x: os.getpid(),
        lambda x: next(generator),
        lambda x: list(map(print, [])),
        lambda x: setattr(layer, "last", x),
        lambda x: setattr(names, f"n{0}", getattr(names, f"n{0}") + 1),
        lambda x: setattr(tensor, "note", [0]),
        lambda x: weight.register_hook(abs) and None,
        lambda x: schedule.step(),
        lambda x: lucid.manual_seed(0) and None,
        lambda x: lucid.save(x, io.BytesIO()),
        lambda x: x.numpy().fill(0),
        lambda x: nn.functional.softmax(x),
        lambda x: warnings.warn("a", stacklevel=1),
    ]


@pytest.mark.parametrize("number", range(len(effects())))
def test_effects_and_unseen_state_are_never_replayed(number):
    body = lucid.compile(effects()[number])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(CALLS):
            body(lucid.ones(2))
    ours = [str(each.message) for each in caught if "compile: " in str(each.message)]
    assert len(ours) == 1 and "test_guards.py:" in ours[0] and "runs eagerly" in body.explain()


def test_a_line_that_does_not_run_has_no_effect():
    verbose = [False]

    def body(x):
        if verbose[0]:
            print("called")
        return x + 1

    assert_replayed(lambda wrap: [f(lucid.ones(1)) for f in [wrap(body)] * CALLS])


def test_a_counter_on_the_compiled_function_is_an_effect():
    @lucid.compile
    def body():
        body.count += 1

    body.count = 0
    with pytest.warns(UserWarning, match="it changes body.count"):
        for _ in range(CALLS):
            body()
    assert body.count == CALLS


def test_another_objects_state_is_not_the_optimizers():
    def scenario(wrap):
        w, agent = lucid.ones(2, requires_grad=True), types.SimpleNamespace(state=lucid.ones(2))
        optimizer = lucid.optim.Adam([w])
        step = wrap(lambda: optimizer.step(lambda: (w * agent.state * len(vars(agent))).backward()))
        return [step() for _ in range(CALLS)], w

    assert_replayed(scenario)


@pytest.mark.parametrize("target", ["sys.settrace", "lucid._backend.kinds.NUMPY.trace"])
def test_an_interrupt_while_a_recording_ends_leaves_no_trace(target, monkeypatch):
    before, real = (getattr, sys.gettrace(), gc.isenabled()), pkgutil.resolve_name(target)
    errors = []

    def interrupted(value):
        if errors:
            raise errors.pop()
        real(value)

    monkeypatch.setattr(target, interrupted)
    with pytest.raises(KeyboardInterrupt):
        lucid.compile(errors.append)(KeyboardInterrupt())
    monkeypatch.undo()
    assert (getattr, sys.gettrace(), gc.isenabled()) == before
    assert_replayed(lambda wrap: [f(lucid.ones(1)) for f in [wrap(lucid.exp)] * CALLS])


def test_a_changed_argument_list_is_an_effect():
    def scenario(wrap):
        body, lists = wrap(lambda xs: xs.append(xs[0] * 2)), [[lucid.ones(1)] for _ in range(CALLS)]
        return [body(xs) for xs in lists], lists

    assert not replays(compared(scenario)[0])


def test_an_equal_list_in_the_place_of_an_arguments_is_an_effect():
    body, old = lucid.compile(lambda batch: batch.update(ids=[1])), [1]
    with pytest.warns(UserWarning, match="changes a container among its arguments"):
        for _ in range(CALLS):
            body(batch := {"ids": old})
            assert batch["ids"] is not old


def test_a_write_that_eager_refuses_is_refused():
    double = lucid.compile(lambda x: x.mul_(2), fullgraph=True)
    for _ in range(CALLS):
        double(lucid.ones(3)[:2])
    with lucid.no_grad():
        view = lucid.ones(3, requires_grad=True)[:2]
    with pytest.raises(RuntimeError, match="a view of a leaf"):
        double(view)


def test_a_function_that_keeps_missing_says_why_and_stops_trying():
    body = lucid.compile(lambda x: x * x.sum().item())
    with pytest.warns(UserWarning, match=r"read at test_guards.py:\d+ keeps changing") as caught:
        assert [body(lucid.full((1,), float(i))).item() for i in range(80)] == [
            i * i for i in range(80)
        ]
    assert len(caught) == 1


def test_recording_leaves_the_interpreter_as_it_was():
    def fails(x):
        raise KeyError

    before = getattr, sys.gettrace()
    with pytest.raises(KeyError):
        lucid.compile(fails)(lucid.ones(1))
    assert (getattr, sys.gettrace()) == before and (lucid.ones(1) + 1).item() == 2


def test_a_value_that_is_read_and_never_repeats_soon_ends_the_replays():
    fast = lucid.compile(lambda x: (x * 2).sum().item())
    with pytest.warns(UserWarning, match="a value that is read at .* keeps changing"):
        assert [fast(lucid.tensor([float(i)])) for i in range(16)] == list(range(0, 32, 2))
