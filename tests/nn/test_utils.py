"""Gradient clipping, reparametrized weights and the other tools of `nn.utils`."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lucid
from lucid import nn
from lucid.nn import utils
from lucid.nn.utils import parametrizations, parametrize


def with_gradients(grads, device, dtype=lucid.float32):
    parameters = [nn.Parameter(lucid.zeros(g.shape, dtype=dtype, device=device)) for g in grads]
    for parameter, grad in zip(parameters, grads, strict=True):
        parameter.grad = lucid.tensor(grad, dtype=dtype, device=device)
    return parameters


@pytest.mark.parametrize("limit", [0.5, 1e4])
@pytest.mark.parametrize("order", [1, 2, "inf"])
def test_clip_grad_norm(order, limit, device, rng):
    grads = [rng.normal(size=shape) for shape in ((3, 50), (), (0, 2), (7,))]
    parameters = with_gradients(grads, device)
    norm = np.linalg.norm(np.concatenate([grad.ravel() for grad in grads]), float(order))
    total = utils.clip_grad_norm_([*parameters, nn.Parameter(lucid.ones(1))], limit, order)
    assert_allclose(total.item(), norm, rtol=1e-5)
    for parameter, grad in zip(parameters, grads, strict=True):
        assert_allclose(parameter.grad.numpy(), grad * min(1, limit / norm), rtol=1e-5)


def test_a_float16_norm_does_not_overflow(device):
    (parameter,) = with_gradients([np.full(4, 6e4)], device, lucid.float16)
    assert utils.clip_grad_norm_(parameter, 2).item() == 12e4
    assert_allclose(parameter.grad.numpy(), 1, rtol=1e-3)


def test_a_nonfinite_norm_can_be_refused_and_values_clipped(device):
    parameters = with_gradients([np.array([np.inf, -3, 0.5])], device)
    with pytest.raises(RuntimeError, match="non-finite"):
        utils.clip_grad_norm_(parameters, 1, error_if_nonfinite=True)
    utils.clip_grad_value_(parameters, 1)
    assert parameters[0].grad.tolist() == [1, -1, 0.5]


def test_parameters_as_a_vector(device):
    layer = nn.Linear(2, 2, device=device)
    utils.vector_to_parameters(lucid.arange(6.0, device=device), layer.parameters())
    assert layer.bias.tolist() == [4, 5]
    with pytest.raises(ValueError, match=r"\(6,\)"):
        utils.vector_to_parameters(lucid.zeros(7), layer.parameters())
    assert utils.parameters_to_vector(layer.parameters()).tolist() == list(range(6))


def remove_parametrization(module):
    return parametrize.remove_parametrizations(module, "weight")


@pytest.mark.parametrize(
    "add, remove",
    [
        (utils.weight_norm, utils.remove_weight_norm),
        (parametrizations.weight_norm, remove_parametrization),
    ],
)
def test_weight_norm_separates_length_from_direction(add, remove, device):
    layer, x = nn.Linear(3, 2, bias=False, device=device), lucid.randn(4, 3, device=device)
    expected = layer(x).numpy()
    length, direction = add(layer).parameters()
    output = layer(x)
    assert_allclose(output.numpy(), expected, atol=1e-6)
    output.sum().backward()
    assert_allclose((direction.grad * direction).sum(1).numpy(), 0, atol=1e-5)
    length.data.mul_(2)
    assert_allclose(layer(x).numpy(), 2 * expected, atol=1e-5)
    assert type(remove(layer)) is nn.Linear and list(layer.state_dict()) == ["weight"]
    assert_allclose(layer(x).numpy(), 2 * expected, atol=1e-5)


def test_a_hook_style_state_loads_into_the_parametrization():
    old, new = utils.weight_norm(nn.Linear(3, 2)), parametrizations.weight_norm(nn.Linear(3, 2))
    new.load_state_dict(old.state_dict())
    assert_allclose(pickle.loads(pickle.dumps(new)).weight.numpy(), old.weight.numpy())


@pytest.mark.parametrize("add", [utils.spectral_norm, parametrizations.spectral_norm])
def test_spectral_norm_converges_in_training_and_rests_in_eval(add, device):
    lucid.manual_seed(0)
    layer = add(nn.Linear(4, 3, device=device), n_power_iterations=20)
    x = lucid.randn(2, 4, device=device)
    (layer(x) - layer(2 * x)).sum().backward()
    assert_allclose(np.linalg.norm(layer.weight.numpy(), 2), 1, rtol=1e-3)
    for buffer in layer.eval().buffers():
        buffer.fill_(0.5)
    layer(x)
    assert all((buffer == 0.5).all() for buffer in layer.buffers())


def test_a_custom_parametrization():
    class Doubled(nn.Module):
        def forward(self, x):
            return 2 * x

        def right_inverse(self, x):
            return x / 2

    layer = nn.Linear(1, 1)
    original = layer.weight
    for _ in range(2):
        parametrize.register_parametrization(layer, "weight", Doubled())
    layer.weight = lucid.tensor([[8.0]])
    assert (original.item(), layer.weight.item()) == (2, 8)
    with parametrize.cached():
        assert layer.weight is layer.weight
    with pytest.raises(ValueError, match="unsafe"):
        parametrize.register_parametrization(layer, "bias", nn.Unflatten(0, (1, 1)))
    parametrize.remove_parametrizations(layer, "weight", leave_parametrized=False)
    assert layer.weight is original and not parametrize.is_parametrized(layer)


@pytest.mark.parametrize(
    "make, fuse",
    [
        (lambda: nn.Conv1d(4, 6, 2, groups=2), utils.fuse_conv_bn_eval),
        (lambda: nn.ConvTranspose1d(4, 6, 2, groups=2, bias=False), utils.fuse_conv_bn_eval),
        (lambda: nn.Linear(4, 6), utils.fuse_linear_bn_eval),
    ],
)
def test_folding_a_batch_norm(make, fuse):
    model = nn.Sequential(make(), nn.BatchNorm1d(6)).eval()
    for tensor in (*model[1].parameters(), model[1].running_mean, model[1].running_var):
        nn.init.uniform_(tensor, 0.5, 2)
    x = lucid.randn(3, 4) if fuse is utils.fuse_linear_bn_eval else lucid.randn(3, 4, 5)
    assert_allclose(fuse(*model)(x).numpy(), model(x).numpy(), atol=1e-5)


def test_skip_init_draws_no_random_numbers():
    lucid.manual_seed(0)
    expected = lucid.rand(1).item()
    lucid.manual_seed(0)
    assert utils.skip_init(nn.Linear, 3, 2).weight.shape == (2, 3)
    assert lucid.rand(1).item() == expected
