"""The optimizers: convergence, resuming, dtypes, groups and hooks.

Their exact updates are compared with PyTorch's in `tests/parity`.
"""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lucid
from lucid import nn, optim
from lucid._backend.twins import update_rules
from lucid.optim import _step

OPTIMIZERS = [
    ("SGD", {"lr": 0.1}),
    ("SGD", {"lr": 0.05, "momentum": 0.5, "nesterov": True, "weight_decay": 0.01}),
    ("Adam", {"lr": 0.1, "amsgrad": True}),
    ("AdamW", {"lr": 0.1}),
    ("Adamax", {"lr": 0.1}),
    ("NAdam", {"lr": 0.1}),
    ("RAdam", {"lr": 0.3, "betas": (0.5, 0.9)}),
    ("RMSprop", {"lr": 0.02, "momentum": 0.5, "centered": True}),
    ("Adagrad", {"lr": 0.5, "lr_decay": 0.01}),
    ("Adadelta", {"eps": 1e-2}),
    ("ASGD", {"lr": 0.1, "t0": 2}),
    ("Rprop", {"lr": 0.1}),
    ("Muon", {"lr": 0.15, "momentum": 0.5}),
    ("Adafactor", {"lr": 0.2}),
    ("LBFGS", {"max_iter": 2, "line_search_fn": "strong_wolfe"}),
]
each_optimizer = pytest.mark.parametrize(
    "name, options", OPTIMIZERS, ids=[r[0] for r in OPTIMIZERS]
)
START = np.array([[1.0, -2.0, 0.5], [0.25, 1.5, -1.0]], np.float32)


@pytest.fixture(autouse=True)
def _uncompiled(uncompiled):
    """MLX's CPU back end takes a second to compile each rule, so only one test lets it."""


def parameter(device="cpu", dtype=lucid.float32, values=START):
    return nn.Parameter(lucid.tensor(values, dtype=dtype, device=device))


def train(optimizer, steps):
    p = optimizer.param_groups[0]["params"][0]
    curvature = lucid.tensor([0.5, 1.0, 2.0], device=p.device)

    def closure():
        optimizer.zero_grad()
        loss = (p * p * curvature).sum()
        loss.backward()
        return loss

    return [optimizer.step(closure).item() for _ in range(steps)]


@each_optimizer
class TestEach:
    def test_descends_alike_on_both_devices(self, name, options):
        make = getattr(optim, name)
        cpu = train(make([parameter()], **options), 25)
        assert cpu[-1] < cpu[0] / 20
        assert_allclose(train(make([parameter("gpu")], **options), 10), cpu[:10], 1e-4, 1e-6)

    @pytest.mark.parametrize("dtype", [lucid.float32, lucid.bfloat16], ids=str)
    def test_resumes_exactly_from_a_file(self, name, options, dtype, device, tmp_path):
        p = parameter(device, dtype)
        first = getattr(optim, name)([p], **options)
        train(first, 3)
        lucid.save(first.state_dict(), tmp_path / "state")
        twin = copy.deepcopy(p)
        second = getattr(optim, name)([twin])
        second.load_state_dict(lucid.load(tmp_path / "state"))
        assert train(second, 4) == train(first, 4) and twin.tolist() == p.tolist()
        tensors = [value for value in second.state[twin].values() if lucid.is_tensor(value)]
        assert twin.dtype == dtype and all(value.dtype == lucid.float32 for value in tensors)


def test_a_compiled_step_is_traced_once_while_the_rate_changes(monkeypatch):
    mx = pytest.importorskip("mlx.core")
    traces, apply = [], update_rules.Adam.apply
    monkeypatch.setattr(update_rules.Adam, "apply", lambda *a: traces.append(1) or apply(*a))
    _step._compiled_update.cache_clear()
    mx.enable_compile()
    results = []
    for device in ("cpu", "gpu"):
        traces.clear()
        optimizer = optim.AdamW([p := parameter(device)], lr=0.1)
        for _ in range(4):
            train(optimizer, 1)
            optimizer.param_groups[0]["lr"] *= 0.9
        results.append(p.numpy())
    assert len(traces) == 1
    assert_allclose(*results, rtol=1e-5)


def test_momentum_follows_its_formula(device):
    p = parameter(device, values=[1.0])
    optimizer = optim.SGD([p], lr=0.5, momentum=0.5, dampening=0.75, weight_decay=1, maximize=True)
    for expected in (1.5, 1.8125):  # velocities: -2 + 1, then -1 / 2 + (-2 + 1.5) / 4
        p.grad = lucid.tensor([2.0], device=device)
        optimizer.step()
        assert p.item() == expected


def test_each_parameter_counts_its_own_steps(device):
    early, late = parameter(device), parameter(device)
    optimizer = optim.Adam([early, late], lr=0.125)
    early.grad = lucid.ones_like(early)
    optimizer.step()
    late.grad = lucid.ones_like(late)
    optimizer.step()
    assert_allclose(early.numpy(), START - 0.25, atol=1e-6)
    assert_allclose(late.numpy(), START - 0.125, atol=1e-6)


def test_small_float16_gradients_and_infinite_parameters_give_no_nan(device):
    p = parameter(device, lucid.float16, [1.0, 1.0, -np.inf])
    p.grad = lucid.tensor([1e-4, 0, 0], dtype=lucid.float16, device=device)
    optim.Adam([p], lr=0.5).step()
    assert p.tolist() == [0.5, 1, -np.inf]


@pytest.mark.parametrize("name", ["Adam", "Rprop", "Adagrad"])
def test_complex_parameters_are_pairs_of_real_ones(name, device):
    p = parameter(device, lucid.complex64, [1 + 1j])
    p.grad = lucid.tensor([3 - 0.01j], device=device)
    getattr(optim, name)([p], lr=0.5).step()
    assert_allclose(p.numpy(), [0.5 + 1.5j], rtol=1e-5)


def test_lbfgs_solves_rosenbrock():
    p = parameter(dtype=lucid.float64, values=[-1.2, 1.0])
    optimizer = optim.LBFGS([p], max_iter=100, history_size=5, line_search_fn="strong_wolfe")

    def closure():
        optimizer.zero_grad()
        loss = (1 - p[0]) ** 2 + 100 * (p[1] - p[0] ** 2) ** 2
        loss.backward()
        return loss

    assert_allclose(optimizer.step(closure).item(), 24.2)
    assert_allclose(p.numpy(), [1, 1], atol=1e-4)


def test_the_line_search_backs_away_from_nan():
    p = parameter(dtype=lucid.float64, values=[0.5])
    optimizer = optim.LBFGS([p], line_search_fn="strong_wolfe")

    def closure():
        optimizer.zero_grad()
        loss = (10 * p - p.log()).sum()
        loss.backward()
        return loss

    optimizer.step(closure)
    assert_allclose(p.item(), 0.1, rtol=1e-4)


def test_a_step_never_gives_a_stale_graph_a_wrong_gradient(device):
    p = parameter(device)
    loss = (p * p).sum()
    loss.backward(retain_graph=True)
    optim.SGD([p], lr=0.1).step()
    try:
        slope = lucid.autograd.grad(loss, p)
    except RuntimeError as error:
        assert "SGD.step" in str(error)
    else:
        assert_array_equal(slope.numpy(), 2 * START)


def test_groups_have_their_own_options_and_names():
    a, b = parameter(), parameter()
    optimizer = optim.SGD([{"params": [("a", a)], "lr": 1}], lr=lucid.tensor(0.5))
    optimizer.add_param_group({"params": [("b", b)]})
    a.grad, b.grad = lucid.ones(2, 3), lucid.ones(2, 3)
    pickle.loads(pickle.dumps(optimizer)).step()
    optimizer.step()
    optimizer.zero_grad(set_to_none=False)
    assert (a[0, 0].item(), b[0, 0].item()) == (0, 0.5) and not a.grad.any()
    groups = optimizer.state_dict()["param_groups"]
    assert [(g["params"], g["param_names"]) for g in groups] == [([0], ["a"]), ([1], ["b"])]


def test_hooks_run_once_for_a_subclass():
    class Logged(optim.SGD):
        def step(self):
            seen.append("step")
            super().step()

    seen, optimizer = [], Logged([parameter()])
    optimizer.register_step_post_hook(lambda *_: seen.append("after"))
    with optimizer.register_step_pre_hook(lambda *_: seen.append("before")):
        optimizer.step()
    Logged([parameter()]).step()
    assert seen == ["before", "step", "after", "step"]
    optimizer.register_state_dict_post_hook(lambda _, state: {"wrapped": state})
    optimizer.register_load_state_dict_pre_hook(lambda _, state: state["wrapped"])
    optimizer.load_state_dict(optimizer.state_dict())


def test_a_state_that_does_not_fit_changes_nothing():
    source, target = optim.Adam([parameter()], lr=0.5), optim.Adam([parameter(values=[1.0])])
    train(source, 1)
    with pytest.raises(ValueError, match=r"shape \(2, 3\), for a parameter of shape \(1,\)"):
        target.load_state_dict(source.state_dict())
    assert not target.state and target.param_groups[0]["lr"] == 1e-3


def test_state_that_was_left_on_another_device_is_reported_and_can_follow():
    model = nn.ParameterList([parameter()])
    optimizer = optim.Adam(model.parameters())
    train(optimizer, 1)
    model.to("gpu")
    with pytest.raises(RuntimeError, match="load_state_dict"):
        optimizer.step()
    optimizer.load_state_dict(optimizer.state_dict())
    train(optimizer, 1)
    assert optimizer.state[model[0]]["step"] == 2


@pytest.mark.parametrize(
    "make, error",
    [
        (lambda p: optim.SGD(p), TypeError),
        (lambda p: optim.SGD({p}), TypeError),
        (lambda p: optim.SGD([]), ValueError),
        (lambda p: optim.SGD([p * 2]), ValueError),
        (lambda p: optim.SGD([{"params": p}, {"params": p}]), ValueError),
        (lambda p: optim.SGD([{"params": p, "lr": -1}]), ValueError),
        (lambda p: optim.SGD([p], nesterov=True), ValueError),
        (lambda p: optim.Adam([p], betas=(0.9, 1)), ValueError),
        (lambda p: optim.Adam([p], lr=float("nan")), ValueError),
        (lambda p: optim.Adam([p], differentiable=True), NotImplementedError),
        (lambda p: optim.Muon([parameter(values=[1.0])]), ValueError),
        (lambda p: optim.LBFGS([p], line_search_fn="armijo"), ValueError),
    ],
)
def test_bad_arguments(make, error):
    with pytest.raises(error):
        make(parameter())


def test_parameters_that_share_memory_each_get_their_step(device):
    encoder = lucid.nn.Parameter(lucid.zeros(512, 512, device=device))
    tied = [encoder, lucid.nn.Parameter(encoder), lucid.nn.Parameter(encoder.T)]
    for parameter in tied:
        parameter.grad = lucid.ones_like(parameter)
    optimizer = lucid.optim.SGD(tied, 1.0)
    for _ in range(20):
        optimizer.step()
    assert encoder.unique().tolist() == [-60]
