"""What is computed from parameters follows them, and copies are independent."""

import copy
import pickle

import pytest

import lucid
from lucid import nn
from lucid.nn import utils
from lucid.nn.utils import parametrizations, parametrize
from lucid.optim import swa_utils
from lucid.testing import assert_close

NORMS = {
    "weight hook": utils.weight_norm,
    "spectral hook": utils.spectral_norm,
    "weight parametrization": parametrizations.weight_norm,
    "spectral parametrization": parametrizations.spectral_norm,
}


def repickled(value):
    return pickle.loads(pickle.dumps(value))


@pytest.fixture(params=NORMS)
def norm(request, rng):
    return NORMS[request.param]


@pytest.fixture(params=[copy.deepcopy, repickled])
def duplicate(request):
    return request.param


def train(layer, x):
    layer.train().zero_grad()
    layer(x).sin().sum().backward()
    lucid.optim.SGD(layer.parameters(), lr=0.5).step()
    return layer.eval()


def test_a_copy_is_current_and_independent(norm, duplicate, device):
    x = lucid.randn(2, 3, device=device)
    layer = train(norm(nn.Linear(3, 2, device=device)), x)
    twin, before = duplicate(layer), layer(x)
    assert_close(twin.weight, layer.weight)
    assert_close(twin(x), before)
    after = train(twin, x)(x)
    assert_close(layer(x), before, rtol=0, atol=0)
    assert not lucid.allclose(after, before)
    assert_close(train(layer, x)(x), after)


def test_both_kinds_on_one_layer_can_be_copied(duplicate, rng):
    layer = parametrizations.weight_norm(utils.weight_norm(nn.Linear(3, 2)), "bias")
    assert_close(duplicate(layer)(lucid.ones(3)), layer(lucid.ones(3)))


def test_the_weight_follows_loading_and_conversion(norm):
    x = lucid.randn(2, 3)
    source, layer = (train(norm(nn.Linear(3, 2)), x) for _ in range(2))
    source(x)
    layer.load_state_dict(source.state_dict())
    assert_close(layer.weight, source.weight)
    assert_close(layer.double().weight, source.weight.double(), rtol=1e-5, atol=1e-6)


def test_initializing_a_spectral_weight_takes_effect_after_a_conversion():
    layer = copy.deepcopy(utils.spectral_norm(nn.Linear(1, 1)).double())
    nn.init.constant_(layer.weight, 3)
    assert layer.weight_orig.item() == 3


def test_a_child_that_is_never_called_is_trained(norm):
    attention, loss = nn.MultiheadAttention(4, 2), nn.LinearCrossEntropyLoss(4, 3)
    children, x = nn.ModuleList(map(norm, [attention.out_proj, loss.linear])), lucid.randn(3, 4)
    for _ in range(2):
        children.zero_grad()
        loss(attention(x, x, x)[0], lucid.arange(3)).backward()
        assert all(p.grad.abs().sum() > 0 for p in children.parameters())


def test_folding_a_batch_norm_into_a_normalized_layer(norm):
    x, batch_norm = lucid.randn(2, 3), nn.BatchNorm1d(2).eval()
    batch_norm.running_var.fill_(4)
    layer = train(norm(nn.Linear(3, 2)), x)
    assert_close(utils.fuse_linear_bn_eval(layer, batch_norm)(x), batch_norm(layer(x)))


def test_removing_a_norm_from_a_frozen_shallow_copy():
    layer = utils.weight_norm(nn.Linear(1, 1, bias=False)).requires_grad_(False)
    twin = utils.remove_weight_norm(copy.copy(layer))
    layer.weight_g.mul_(2)
    assert_close(layer(lucid.ones(1)), 2 * twin(lucid.ones(1)))
    assert not twin.weight.requires_grad


def test_a_cached_weight_follows_its_parameters_and_the_grad_mode():
    layer = parametrizations.weight_norm(nn.Linear(3, 2))
    with parametrize.cached():
        with lucid.no_grad():
            before = layer.weight
        assert layer.weight.requires_grad and layer.weight is layer.weight
        layer.parametrizations.weight.original0.data.mul_(2)
        assert_close(layer.weight, 2 * before)


def test_a_lazy_layer_must_be_called_before_it_is_normalized(norm):
    with pytest.raises(ValueError, match="uninitialized"):
        norm(nn.LazyLinear(2))


def test_a_shallow_copy_of_a_lazy_layer(rng):
    layer, x = nn.LazyLinear(2), lucid.ones(3)
    twin = copy.copy(layer)
    assert_close([twin(x), twin(x)], [layer(x), layer(x)])
    assert (type(layer), layer.in_features) == (nn.Linear, 3)


def test_the_average_of_a_normalized_layer(norm):
    x = lucid.randn(2, 3)
    layer = train(norm(nn.Linear(3, 2)), x)
    average = swa_utils.AveragedModel(layer)
    average.update_parameters(train(layer, x))
    layer(x)
    assert_close(average.module.weight, layer.weight)


def test_the_average_of_a_lazy_layer(rng):
    layer = nn.LazyLinear(2)
    average, expected = swa_utils.AveragedModel(layer), layer(lucid.ones(3))
    average.update_parameters(layer)
    assert_close(average(lucid.ones(3)), expected)


@pytest.mark.parametrize(
    "option, expected",
    [
        ({"avg_fn": swa_utils.get_ema_avg_fn(0.75)}, 2),
        ({"multi_avg_fn": swa_utils.get_ema_multi_avg_fn(0.75)}, 2),
        ({"multi_avg_fn": swa_utils.get_swa_multi_avg_fn()}, 3),
    ],
)
def test_a_copied_average_goes_on(option, expected, duplicate):
    layer = nn.Linear(1, 1)
    average = swa_utils.AveragedModel(layer, **option)
    for value in 1, 5:
        nn.init.constant_(layer.weight, value)
        (average := duplicate(average)).update_parameters(layer)
    assert average.module.weight.item() == expected


def test_a_scaler_copied_within_an_iteration_does_not_unscale_twice():
    weight = nn.Parameter(lucid.ones(1))
    optimizer, scaler = lucid.optim.SGD([weight], lr=0.5), lucid.amp.GradScaler("cpu")
    scaler.scale(weight.sum()).backward()
    scaler.unscale_(optimizer)
    twin, optimizer, scaler = copy.deepcopy((weight, optimizer, scaler))
    twin.grad = weight.grad
    scaler.step(optimizer)
    assert (weight.item(), twin.item()) == (1, 0.5)


def test_a_scheduler_warns_of_a_group_that_it_does_not_know():
    optimizer = lucid.optim.SGD([nn.Parameter(lucid.ones(1))], lr=1.0)
    scheduler = lucid.optim.lr_scheduler.LambdaLR(optimizer, lambda epoch: 0.5**epoch)
    optimizer.add_param_group({"params": [nn.Parameter(lucid.ones(1))]})
    with pytest.warns(UserWarning, match="only the first 1"):
        scheduler.step()
