"""Activation checkpointing."""

import collections
import weakref

import pytest

import lucid
from lucid import autograd, nn
from lucid.testing import assert_close, check_gradients
from lucid.utils.checkpoint import checkpoint, checkpoint_sequential


def network(device="cpu"):
    layers = nn.Linear(3, 8), nn.Dropout(0.5), nn.GELU(), nn.LayerNorm(8), nn.Linear(8, 2)
    return nn.Sequential(*layers).to(device)


@pytest.mark.parametrize(
    "run",
    [
        checkpoint,
        lambda model, x: checkpoint_sequential(model, 2, x),
        lambda model, x: checkpoint(lambda x: model[3:](checkpoint(model[:3], x)), x),
    ],
    ids=["whole", "sequential", "nested"],
)
def test_replays_dropout_and_leaves_the_random_stream_alone(run, device, rng):
    model, x = network(device), lucid.randn(4, 3, device=device)

    def gradients(run):
        lucid.manual_seed(1)
        loss = run(model, x).square().sum()
        lucid.rand(5)
        return autograd.grad(loss, model.parameters()), lucid.rand(2)

    assert_close(gradients(run), gradients(lambda model, x: model(x)), rtol=0, atol=0)


def test_drops_activations_and_recomputes_once():
    memory = []

    def block(x):
        hidden = x.exp()
        memory.append(weakref.ref(hidden._data))
        return hidden.sin().cos()

    y = checkpoint(block, lucid.ones(3, requires_grad=True))
    assert memory[0]() is None
    y.backward()
    assert [ref() for ref in memory] == [None, None]


def test_higher_derivatives_and_keyword_arguments(rng):
    def block(x, *, y):
        return {"a": (x * y).sin(), "b": x.exp().tanh()}

    check_gradients(lambda x, y: checkpoint(block, x, y=y), lucid.rand(2), lucid.rand(2), order=3)


def test_batch_norm_gives_the_plain_gradient(rng):
    model, x = nn.Sequential(nn.BatchNorm1d(3), nn.Tanh()), lucid.randn(5, 3, requires_grad=True)
    assert_close(autograd.grad(checkpoint(model, x), x), autograd.grad(model(x), x))


def test_refuses_to_replay_after_a_weight_changed(device, rng):
    model = network(device)
    y = checkpoint(model, lucid.randn(4, 3, device=device))
    with lucid.no_grad():
        model[0].weight += 1
    with pytest.raises(lucid.BackwardError, match="has been overwritten"):
        y.backward()


def test_refuses_a_replay_with_other_random_numbers(device, rng):
    x = lucid.randn(4, 3, device=device, requires_grad=True)
    y = checkpoint(network(device), x, preserve_rng_state=False)
    with pytest.raises(lucid.BackwardError, match="computed something else"):
        autograd.grad(y, x).tolist()


@pytest.mark.parametrize("box", [dict, lambda y: collections.UserDict(y=y)], ids=["dict", "other"])
def test_refuses_a_replay_that_sees_a_later_layer_of_a_loop(box, device, rng):
    y = x = lucid.randn(4, 3, device=device, requires_grad=True)
    for layer in nn.Linear(3, 3).to(device), nn.Linear(3, 3).to(device):
        y = checkpoint(lambda x: box(y=layer(x).sin()), y)["y"]  # noqa: B023
    with pytest.raises(lucid.BackwardError, match="computed something else"):
        autograd.grad(y, x).tolist()


def test_bad_segment_count():
    with pytest.raises(ValueError, match="5 steps into 6"):
        checkpoint_sequential(network(), 6, lucid.ones(3))
