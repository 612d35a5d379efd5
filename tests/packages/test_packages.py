"""Packages built on PyTorch give PyTorch's numbers, in an environment where `torch` is Lucid."""

import os
from pathlib import Path

import numpy as np
import pytest
import stable_baselines3
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from support import all_cases, as_arrays

import lucid

CASES = all_cases()


def test_torch_is_lucid():
    assert type(torch.ones(1)) is lucid.Tensor


@pytest.mark.parametrize("name", CASES)
def test_results_are_pytorchs(name, tmp_path):
    function, tolerance = CASES[name]
    results = as_arrays(function(tmp_path))
    expected = np.load(Path(os.environ["PYTORCH_RESULTS"], f"{name}.npz"))
    assert results.keys() == expected.keys()
    for key, found in results.items():
        if found.dtype.kind == "f":
            np.testing.assert_allclose(found, expected[key], 0, tolerance, False, key, strict=True)
        else:
            np.testing.assert_array_equal(found, expected[key], key, strict=True)


def test_stable_baselines_learns_cartpole(tmp_path):
    carts = make_vec_env("CartPole-v1", 8, seed=0)
    agent = stable_baselines3.PPO(
        "MlpPolicy", carts, 2e-3, n_steps=32, batch_size=256, gamma=0.98, gae_lambda=0.8, seed=0
    )

    def score(agent):
        return evaluate_policy(agent, carts, 8, deterministic=False)[0]

    assert score(agent) < 50
    agent.learn(12_000).save(tmp_path / "agent")
    assert score(stable_baselines3.PPO.load(tmp_path / "agent")) > 120
