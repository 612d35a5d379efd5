"""`lucid.compile` gives what eager gives, whatever changes between calls.

Each scenario runs twice from one seed, once plain and once compiled, and lists what it sees.
Those marked `captured` must hold under `fullgraph=True`, and must stop running their Python.
"""

import functools
import itertools
import random
import sys
import warnings

import numpy as np
import pytest
from compile.comparing import needs_extension

import lucid
from lucid import nn
from lucid.nn import functional as F

pytestmark = needs_extension
CALLS = 12
CAPTURED, ANY = [], []


def captured(scenario):
    CAPTURED.append(scenario)
    return scenario


def captured_or_eager(scenario):
    ANY.append(scenario)
    return scenario


def network():
    return nn.Sequential(
        nn.Linear(5, 8), nn.BatchNorm1d(8), nn.GELU(), nn.Dropout(0.3), nn.Linear(8, 3)
    )


def batch(size=6):
    return lucid.randn(size, 5), lucid.randint(3, (size,))


def training(wrap, model, optimizer):
    @wrap
    def body(x, y):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        return loss

    return body


@captured
def step_with_dropout_running_statistics_and_a_schedule(wrap):
    model = network()
    optimizer = lucid.optim.AdamW(model.parameters(), lr=0.01, eps=1e-3)
    schedule = lucid.optim.lr_scheduler.CosineAnnealingLR(optimizer, CALLS)
    step, losses = training(wrap, model, optimizer), []
    for _ in range(CALLS):
        losses.append(step(*batch()))  # kept, so a later call must not overwrite them
        schedule.step()
    state = optimizer.state_dict()["state"][0]
    return [
        *losses,
        *model.state_dict().values(),
        model[0].weight.grad,
        state["step"],
        lucid.rand(3),
    ]


@captured
def module_with_backward_and_accumulation_outside(wrap):
    model = network()
    fast = wrap(model)
    for _ in range(CALLS // 2):
        x = lucid.randn(6, 5, requires_grad=True)
        (fast(x).square().mean() + fast(2 * x).mean()).backward()  # two calls alive at once
    assert list(fast.state_dict()) == list(model.state_dict())
    return [x.grad, *(p.grad for p in model.parameters())]


@captured
def second_derivatives_inside(wrap):
    net = nn.Sequential(nn.Linear(1, 6), nn.Tanh(), nn.Linear(6, 1))

    @wrap
    def body(x):
        x = x.detach().requires_grad_()
        curve = lucid.autograd.grad(
            lucid.autograd.grad(net(x), x, create_graph=True), x, create_graph=True
        )
        return lucid.autograd.grad(curve.square().mean(), [net[0].weight, net[2].weight])

    return [g for _ in range(CALLS) for g in body(lucid.randn(7, 1))]


@captured
def writes_to_arguments_and_to_outer_tensors(wrap):
    total, scale = lucid.zeros(3), lucid.ones(3)

    @wrap
    def body(state):
        state[1:] += state[:-1].sin()
        total.add_(state[0] * scale)
        return {"sum": state.sum(0), "view": state[0]}

    seen = []
    for i in range(CALLS):
        state = lucid.randn(4, 3)
        scale.fill_(i)
        result = body(state)
        result["view"].mul_(2)
        seen += [state, result["sum"], total.clone()]
    return seen


@captured
def index_errors_are_still_raised(wrap):
    table = nn.Embedding(4, 2)

    @wrap
    def body(ids):
        return table(ids).sum()

    seen = [body(lucid.randint(4, (3,))) for _ in range(CALLS)]
    with pytest.raises(IndexError):
        body(lucid.tensor([0, 4, 1]))
    return [*seen, body(lucid.tensor([0, 3, 1]))]


@captured
def checks_inside_operations_still_raise(wrap):
    body = wrap(lambda a: lucid.linalg.cholesky(a + a.T).sum())
    seen = [body(3 * lucid.eye(3) + lucid.rand(3, 3)) for _ in range(CALLS)]
    with pytest.raises(RuntimeError, match="definite"):
        body(-lucid.eye(3))
    return seen


@captured_or_eager
def a_gradient_penalty_repeats_no_draw_or_update(wrap):
    model = network()
    fast = wrap(model)
    for _ in range(CALLS):
        x = lucid.randn(6, 5, requires_grad=True)
        lucid.autograd.grad(fast(x).square().sum(), x, create_graph=True).square().mean().backward()
    return [model[0].weight.grad, *model.state_dict().values(), lucid.rand(3)]


@captured_or_eager
def effects_that_a_profile_hook_cannot_see(wrap):
    np.random.seed(0)
    ticks, more, total = itertools.count(), itertools.count(), np.zeros(1)
    clock = functools.partial(next, more)

    def iterating(x):
        for tick in ticks:
            return x * (1 + tick // 10)

    bodies = [
        wrap(iterating),
        wrap(lambda x: x * (1 + clock() // 10)),
        wrap(lambda x: x * (np.random.rand() < 0.9)),
        wrap(lambda x: (np.add(total, 1, out=total), x + 1)[1]),
    ]
    return [*(body(lucid.randn(2)) for _ in range(40) for body in bodies), total]


@captured_or_eager
def the_model_changes_between_calls(wrap):
    model = network()
    optimizer = lucid.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    step, seen, other = training(wrap, model, optimizer), [], network().state_dict()
    for change in (
        lambda: None,
        model.eval,
        model.train,
        lambda: model.load_state_dict(other),
        lambda: setattr(model[3], "p", 0.6),
        lambda: model[0].weight.requires_grad_(False),
        lambda: model.__setitem__(2, nn.Tanh()),
        lambda: setattr(model[4].weight, "data", lucid.ones(3, 8)),
        lambda: model[4].register_forward_hook(lambda module, args, out: 2 * out),
        lambda: optimizer.param_groups[0].update(momentum=0.0),
    ):
        change()
        seen += [step(*batch()) for _ in range(5)]
    return [*seen, *model.state_dict().values()]


@captured_or_eager
def arguments_change(wrap):
    body = wrap(lambda a, b, power=2, mode="sum": getattr(a.mul_(2) + b**power, mode)(0))
    seen = [body(lucid.randn(3, 3), lucid.randn(3, 3)) for _ in range(5)]
    same = lucid.randn(3, 3)
    seen += [
        body(same, same),
        body(same.T, lucid.randn(3)),
        body(same.double(), same),
        body(same, same, mode="mean"),
    ]
    return seen + [body(lucid.randn(n, 3), lucid.rand(3), power=n) for n in range(1, 40)]


SETTINGS = {"weight": 1.0}


def weighted(x):
    return x * SETTINGS["weight"]


@captured_or_eager
def outer_values_change(wrap):
    class Options:
        shift = 0.0

    SETTINGS["weight"], options, noise, array, offset = (
        1.0,
        Options(),
        0.0,
        np.ones(3, np.float32),
        lucid.zeros(3),
    )
    body = wrap(
        lambda x: weighted(x) + options.shift + noise + lucid.from_numpy(array * 2) + offset
    )
    seen = [body(lucid.randn(3)) for _ in range(5)]
    for i in range(5):
        SETTINGS["weight"] = 1.0 + (i >= 0)
        options.shift, noise, array[0] = float(i >= 1), float(i >= 2), 1 + (i >= 3)
        offset = lucid.ones(3) if i >= 4 else offset
        seen += [body(lucid.randn(3)) for _ in range(4)]
    return seen


@captured_or_eager
def a_branch_on_a_value_after_a_write(wrap):
    count = lucid.zeros(())

    @wrap
    def body(x):
        count.add_(1)
        noise = lucid.rand(3)
        return x * count + noise if x.sum() > 0 else x[x < -1].sum() * x.max().item()

    return [*(body(lucid.rand(3) if i % 7 < 6 else -2 * lucid.rand(3)) for i in range(22)), count]


@captured_or_eager
def python_effects_happen_at_every_call(wrap):
    history, counter = [], nn.Identity()
    counter.calls = 0
    draws, numpy_draws = random.Random(0), np.random.default_rng(0)
    bodies = [
        wrap(lambda x: history.append(x.sum()) or x),
        wrap(
            lambda x: setattr(counter, "calls", counter.calls + 1) or x * (1 + counter.calls // 10)
        ),
        wrap(lambda x: x * (draws.random() < 0.9)),
        wrap(lambda x: x + float(numpy_draws.integers(10) == 0)),
    ]
    seen = [body(lucid.randn(2)) for _ in range(40) for body in bodies]
    return [*seen, *history, counter.calls]


@captured_or_eager
def custom_rules_hooks_and_outer_second_derivatives(wrap):
    class Cube(lucid.Operation):
        def cpu(self, x):
            return np.array([value**3 for value in x.tolist()], x.dtype)

        def __grad__(self, xp, grad, x):
            return (3 * x * x * grad,)

    w, hooked = lucid.randn(3, requires_grad=True), []
    w.register_hook(lambda grad: hooked.append(grad.clone()))
    bodies, seen = [wrap(lambda x: Cube()(x * w).sum()), wrap(lambda x: (x * w).sin().sum())], []
    for _ in range(CALLS):
        for body in bodies:
            body(lucid.randn(3)).backward()
            slope = lucid.autograd.grad(body(lucid.randn(3)), w, create_graph=True)
            with lucid.no_grad():
                assert not body(lucid.randn(3)).requires_grad
            seen.append(lucid.autograd.grad(slope.sum(), w))
    return [*seen, w.grad, len(hooked)]


def run(scenario, wrap):
    lucid.manual_seed(0)
    return [np.asarray(value) for value in scenario(wrap)]


def assert_same(got, want):
    assert len(got) == len(want)
    for index, (a, b) in enumerate(zip(got, want, strict=True)):
        np.testing.assert_allclose(
            a, b, rtol=1e-4, atol=1e-5, strict=True, err_msg=f"value {index}"
        )


@pytest.mark.parametrize("scenario", ANY, ids=lambda s: s.__name__)
def test_equals_eager(scenario):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert_same(run(scenario, lucid.compile), run(scenario, lambda f: f))


@pytest.mark.parametrize("scenario", CAPTURED, ids=lambda s: s.__name__)
def test_is_captured_and_equals_eager(scenario):
    assert_same(
        run(scenario, lambda f: lucid.compile(f, fullgraph=True)), run(scenario, lambda f: f)
    )


def test_a_replay_gives_the_bits_of_the_calls_that_recorded_it():
    """A resumed run records where the unbroken one replayed, and must end with the same bits."""

    def scenario(record_again_at):
        model = network()
        optimizer = lucid.optim.Adam(model.parameters())
        for i in range(2 * CALLS):
            if i in (0, record_again_at):
                step = training(lucid.compile, model, optimizer)
            step(*batch())
        return model.state_dict().values()

    for a, b in zip(run(scenario, None), run(scenario, CALLS), strict=True):
        np.testing.assert_array_equal(a, b)


def test_a_replay_does_not_run_the_layers_python():
    model = network()
    step = training(lucid.compile, model, lucid.optim.Adam(model.parameters()))
    for _ in range(CALLS):
        step(*batch())
    x, y = batch()
    names = []
    sys.setprofile(lambda frame, event, _: names.append(frame.f_code.co_name))
    step(x, y)
    sys.setprofile(None)
    assert "forward" not in names and "body" not in names


def test_falling_back_names_the_line(capsys):
    def noisy(x):
        print("called")
        return x + 1

    line = f"test_contract.py:{noisy.__code__.co_firstlineno + 1}"
    fast = lucid.compile(noisy)
    with pytest.warns(UserWarning, match=line) as caught:
        for _ in range(CALLS):
            fast(lucid.ones(2))
    assert len(caught) == 1 and capsys.readouterr().out.count("called") == CALLS
    assert line in str(fast.explain())
    strict = lucid.compile(noisy, fullgraph=True)
    with pytest.raises(RuntimeError, match=line):
        for _ in range(CALLS):
            strict(lucid.ones(2))
