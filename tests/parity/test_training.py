"""Schedulers, long optimizer runs, checkpoints and reparametrized weights, against PyTorch."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from optim.schedules import SCHEDULES, run, start

import lucid


def to_lucid(value):
    if isinstance(value, dict):
        return {key: to_lucid(item) for key, item in value.items()}
    if isinstance(value, list):
        return [to_lucid(item) for item in value]
    return lucid.tensor(value.detach().numpy()) if torch.is_tensor(value) else value


@pytest.mark.parametrize("optimizer", ["SGD", "Adam"])
@pytest.mark.parametrize("name", SCHEDULES)
def test_a_schedule_agrees_and_continues_from_pytorchs_state(name, optimizer):
    ours, theirs, resumed = (start(lib, name, optimizer) for lib in (lucid, torch, lucid))
    assert_allclose(run(ours, 14), run(theirs, 14), atol=1e-12)
    resumed.optimizer.load_state_dict(theirs.optimizer.state_dict())
    resumed.load_state_dict(theirs.state_dict())
    expected = run(theirs, 15)
    assert_allclose(run(ours, 15), expected, atol=1e-12)
    assert_allclose(run(resumed, 15), expected, atol=1e-12)


def descend(optimizer, steps):
    (p,) = optimizer.param_groups[0]["params"]

    def closure():
        optimizer.zero_grad()
        loss = ((p[1:] - p[:-1] ** 2) ** 2).sum() * 5 + ((p - 1) ** 2).sum()
        loss.backward()
        return loss

    for _ in range(steps):
        optimizer.step(closure)
    return p.detach().numpy()


@pytest.mark.parametrize(
    "name, options",
    [
        ("SGD", {"momentum": 0.9, "dampening": 0.1}),
        ("Adam", {"amsgrad": True}),
        ("AdamW", {}),
        ("Adamax", {}),
        ("NAdam", {"decoupled_weight_decay": True, "weight_decay": 0.1}),
        ("RAdam", {"lr": 0.1}),
        ("RMSprop", {"centered": True, "momentum": 0.5}),
        ("Adagrad", {"lr_decay": 0.1}),
        ("Adadelta", {}),
        ("ASGD", {"t0": 5}),
        ("Rprop", {}),
        ("Adafactor", {}),
        ("LBFGS", {"lr": 0.1, "max_iter": 2, "history_size": 3}),
        ("LBFGS", {"max_iter": 1, "max_eval": 9, "line_search_fn": "strong_wolfe"}),
        ("LBFGS", {"lr": 30, "max_iter": 1, "max_eval": 9, "line_search_fn": "strong_wolfe"}),
        ("LBFGS", {"lr": 0.01, "max_iter": 1, "max_eval": 9, "line_search_fn": "strong_wolfe"}),
    ],
)
def test_an_optimizer_agrees_and_continues_from_pytorchs_state(name, options, rng):
    def make(lib, values):
        return getattr(lib.optim, name)([lib.tensor(values, requires_grad=True)], **options)

    values = rng.normal(size=(4, 3))
    ours, theirs = make(lucid, values), make(torch, values)
    resumed = make(lucid, descend(theirs, 8).copy())
    resumed.load_state_dict(to_lucid(theirs.state_dict()))
    expected = descend(theirs, 8)
    assert_allclose(descend(ours, 16), expected, atol=1e-6)
    assert_allclose(descend(resumed, 8), expected, atol=1e-6)
    assert set(ours.state_dict()["state"][0]) == set(theirs.state_dict()["state"][0]) - {"al"}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("layer", ["Conv2d", "ConvTranspose2d"])
@pytest.mark.parametrize("namespace", [lambda u: u, lambda u: u.parametrizations])
@pytest.mark.parametrize("name", ["weight_norm", "spectral_norm"])
def test_a_normalized_weight_has_the_same_state_and_gradients(name, namespace, layer, rng):
    ours, theirs = (
        getattr(namespace(lib.nn.utils), name)(getattr(lib.nn, layer)(2, 3, 2))
        for lib in (lucid, torch)
    )
    ours.load_state_dict(to_lucid(theirs.state_dict()))
    x = rng.normal(size=(1, 2, 3, 3)).astype(np.float32)
    for lib, module in ((lucid, ours), (torch, theirs)):
        module(lib.tensor(x)).sin().sum().backward()
    for key, value in theirs.state_dict(keep_vars=True).items():
        own = ours.state_dict(keep_vars=True)[key]
        assert_allclose(own.numpy(), value.detach().numpy(), atol=1e-5)
        if value.requires_grad:
            assert_allclose(own.grad.numpy(), value.grad.numpy(), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "bilinear", "bicubic", "lanczos"])
def test_resizing_agrees_over_many_sizes(mode, rng):
    for _ in range(60):
        x = rng.normal(size=(1, 2, *rng.integers(4, 40, 2))).astype(np.float32)
        # No scale just above 1 or 2: there PyTorch's "nearest" depends on the kernel that it picks.
        size, scale = rng.integers(2, 60, 2).tolist(), rng.uniform(2.3, 3, 2).tolist()
        scale[0] = rng.choice([0.5, 0.7, 1.3, 1.5, 2])
        options = {"size": size} if rng.random() < 0.5 else {"scale_factor": scale}
        options["antialias"] = mode == "lanczos" or (mode[0] == "b" and rng.random() < 0.5)
        ours, theirs = (
            lib.nn.functional.interpolate(lib.tensor(x), mode=mode, **options).numpy()
            for lib in (lucid, torch)
        )
        assert_allclose(ours, theirs, atol=5e-5, err_msg=f"{x.shape} {options}")
