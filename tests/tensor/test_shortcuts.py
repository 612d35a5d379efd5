"""A call that has come before gives what the first one gave, whatever else has changed."""

import pickle

import numpy as np
import pytest

import lucid
from lucid._tensor.shortcuts import _has_patches
from lucid.nn import functional as F

REPEATS = range(5)


def test_new_values_and_their_gradients():
    for seed in REPEATS:
        values = np.random.default_rng(seed).standard_normal((3, 4))
        x = lucid.tensor(values, requires_grad=True)
        spread = x.var(1)
        np.testing.assert_allclose(spread.detach().numpy(), values.var(1, ddof=1))
        slope = 2 * (values - values.mean(1, keepdims=True)) / 3
        np.testing.assert_allclose(lucid.autograd.grad(spread.sum(), x).numpy(), slope)


def test_shapes_that_follow_values_and_checks_of_values():
    x = lucid.arange(5.0)
    assert [len(x[x < n]) for n in REPEATS] == list(REPEATS)
    for _ in REPEATS:
        F.binary_cross_entropy(x / 5, x / 5)
    with pytest.raises(RuntimeError, match="must lie in"):
        F.binary_cross_entropy(x, x / 5)


def test_operations_with_several_results():
    for seed in REPEATS:
        values = np.random.default_rng(seed).standard_normal((4, 3))
        for tracked in (False, True):
            x = lucid.tensor(values, requires_grad=tracked)
            u, s, vh = lucid.linalg.svd(x, False)
            np.testing.assert_allclose((u * s @ vh).detach().numpy(), values)
            assert s.requires_grad is tracked
        slope = lucid.autograd.grad((s * s).sum(), x)
        np.testing.assert_allclose(slope.numpy(), 2 * values)
    with pytest.raises(lucid.linalg.LinAlgError, match="infinite or NaN"):
        lucid.linalg.svd(lucid.tensor(values * np.nan), False)


def test_draws_and_warnings_come_each_time():
    x = lucid.ones(64)
    assert len({tuple(F.dropout(x).tolist()) for _ in REPEATS}) == len(REPEATS)
    for _ in REPEATS:
        with pytest.warns(UserWarning, match="no dim was given"):
            F.softmax(x)


def test_settings_that_change_afterwards():
    x = lucid.ones(2, requires_grad=True)
    for _ in REPEATS:
        lucid.zeros(2), x * 2
    with lucid.device("meta"), lucid.no_grad():
        assert lucid.zeros(2).is_meta and not (x * 2).requires_grad
    lucid.set_default_dtype(lucid.float64)
    try:
        assert lucid.zeros(2).dtype is lucid.float64
    finally:
        lucid.set_default_dtype(lucid.float32)


def test_functions_pickle_by_name():
    assert pickle.loads(pickle.dumps([lucid.tanh, F.relu])) == [lucid.tanh, F.relu]


def test_a_patched_method_runs_at_every_call(monkeypatch):
    x, calls = lucid.ones(2), []
    for _ in REPEATS:
        F.tanh(x)
    monkeypatch.setattr(lucid.Tensor, "tanh", lambda self: calls.append(1) or -self)
    assert [F.tanh(x).tolist() for _ in REPEATS] == [[-1, -1]] * len(REPEATS)
    assert len(calls) == len(REPEATS)
    monkeypatch.undo()
    np.testing.assert_allclose(F.tanh(x).numpy(), np.tanh(1), rtol=1e-6)


def test_only_a_replaced_method_counts_as_a_patch(monkeypatch):
    monkeypatch.setattr(lucid.Tensor, "doubled", lambda self: self * 2, raising=False)
    monkeypatch.setattr(lucid.Tensor, "tanh", lucid.Tensor.tanh)
    assert not _has_patches(lucid.Tensor)
