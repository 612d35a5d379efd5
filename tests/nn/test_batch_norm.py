"""Batch and instance normalisation, against their formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lucid
from lucid import nn
from lucid.nn import functional as F
from lucid.testing import check_gradients

LAYERS = [
    # layer, input shape, axes of the statistics
    (nn.BatchNorm1d, (6, 3), (0,)),
    (nn.BatchNorm1d, (2, 3, 9), (0, 2)),
    (nn.BatchNorm2d, (1, 3, 2, 3), (0, 2, 3)),
    (nn.BatchNorm3d, (2, 3, 2, 1, 3), (0, 2, 3, 4)),
    (nn.InstanceNorm1d, (2, 3, 9), (2,)),
    (nn.InstanceNorm2d, (3, 3, 2, 3), (2, 3)),
    (nn.InstanceNorm3d, (1, 3, 2, 2, 2), (2, 3, 4)),
]
WEIGHT, BIAS = np.float32([0.5, -2, 3]), np.float32([1, 0, -1])


def build(layer, device):
    module = layer(3, eps=0.1, momentum=0.25, affine=True, track_running_stats=True).to(device)
    with lucid.no_grad():
        module.weight.copy_(lucid.tensor(WEIGHT))
        module.bias.copy_(lucid.tensor(BIAS))
    return module


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("layer, shape, axes", LAYERS)
def test_training_then_evaluation(layer, shape, axes, create_graph, device, rng):
    module = build(layer, device)
    x, seed = rng.normal(2, 3, (2, *shape)).astype(np.float32)
    column, others = (3, *[1] * (len(shape) - 2)), (0, *range(2, len(shape)))
    mean, variance = x.mean(axes, keepdims=True), x.var(axes, keepdims=True)
    running_mean = 0.25 * mean.mean(0)
    running_var = 0.75 + 0.25 * x.var(axes, ddof=1, keepdims=True).mean(0)

    for training, centre, spread in [(True, mean, variance), (False, running_mean, running_var)]:
        leaf = lucid.tensor(x, device=device, requires_grad=True)
        y = module.train(training)(leaf)
        unit = (x - centre) / np.sqrt(spread + 0.1)
        expected = unit * WEIGHT.reshape(column) + BIAS.reshape(column)
        assert_allclose(y.numpy(), expected, atol=1e-5, strict=True)
        assert_allclose(module.running_mean.numpy(), running_mean.ravel(), atol=1e-6)
        assert_allclose(module.running_var.numpy(), running_var.ravel(), rtol=1e-5)

        slope = seed * WEIGHT.reshape(column) / np.sqrt(spread + 0.1)
        if training:
            slope -= slope.mean(axes, keepdims=True) + unit * (slope * unit).mean(
                axes, keepdims=True
            )
        leaves, cotangent = [leaf, module.weight, module.bias], lucid.tensor(seed, device=device)
        grads = lucid.autograd.grad(y, leaves, cotangent, create_graph=create_graph)
        for got, want in zip(
            grads, [slope, (seed * unit).sum(others), seed.sum(others)], strict=True
        ):
            assert_allclose(got.numpy(), want, rtol=1e-5, atol=2e-5)


@pytest.mark.parametrize("own_statistics", [True, False])
@pytest.mark.parametrize("norm", [F.batch_norm, F.instance_norm])
def test_differentiates_three_times(norm, own_statistics, rng):
    x = lucid.tensor(rng.standard_normal((2, 2, 3)))
    weight, bias, mean, variance = lucid.tensor(rng.uniform(0.5, 2, (4, 2)))
    running = (None, None) if own_statistics else (mean, variance)
    check_gradients(
        lambda x, w, b: norm(x, *running, w, b, own_statistics), x, weight, bias, order=3
    )


def test_no_momentum_averages_all_batches(device):
    module = nn.BatchNorm1d(1, momentum=None).to(device)
    for centre in (1.0, 2.0, 6.0):
        module(lucid.tensor([[centre - 1], [centre + 1]], device=device))
    assert_allclose([module.running_mean.item(), module.running_var.item()], [3, 2], rtol=1e-6)
    assert module.num_batches_tracked.item() == 3


def test_a_later_update_does_not_reach_an_earlier_gradient(device):
    module = nn.BatchNorm1d(1, eps=3.0).to(device)
    x = lucid.tensor([[1.0], [9.0]], device=device, requires_grad=True)
    y = module.eval()(x)
    module.train()(x)
    y.sum().backward()
    assert_allclose(x.grad.numpy(), [[0.5], [0.5]], rtol=1e-6)


@pytest.mark.parametrize("dtype", [lucid.float16, lucid.bfloat16])
def test_half_precision_input_has_float32_statistics(dtype, device):
    module = nn.BatchNorm1d(1, momentum=1.0).to(device)
    x = lucid.tensor([[-512.0], [512.0]], dtype=dtype, device=device, requires_grad=True)
    y = module(x)
    y[1].backward()
    assert (y.dtype, x.grad.dtype, y.tolist()) == (dtype, dtype, [[-1], [1]])
    assert module.running_var.item() == 2 * 512**2
    assert_allclose(module.weight.grad.item(), 1, rtol=1e-6)


def test_empty_batch_leaves_the_statistics(device):
    module = nn.BatchNorm2d(2).to(device)
    module(lucid.zeros(0, 2, 3, 3, device=device)).sum().backward()
    assert (module.running_var.tolist(), module.weight.grad.tolist()) == ([1, 1], [0, 0])


def test_state_dict_keys():
    buffers = ["running_mean", "running_var", "num_batches_tracked"]
    assert list(nn.BatchNorm2d(2).state_dict()) == ["weight", "bias", *buffers]
    assert list(nn.BatchNorm2d(2, bias=False).state_dict()) == ["weight", *buffers]
    assert not nn.InstanceNorm2d(2).state_dict()


def test_loads_a_checkpoint_from_before_batches_were_counted():
    state = nn.BatchNorm1d(2).state_dict()
    del state["num_batches_tracked"]
    module = nn.BatchNorm1d(2)
    module.load_state_dict(state)
    assert module.num_batches_tracked.item() == 0


@pytest.mark.parametrize(
    "lazy, eager, shape",
    [
        (nn.LazyBatchNorm1d, nn.BatchNorm1d, (4, 3)),
        (nn.LazyInstanceNorm2d, nn.InstanceNorm2d, (3, 2, 4)),
    ],
)
def test_lazy_layers(lazy, eager, shape, device, rng):
    x = lucid.tensor(rng.standard_normal(shape, np.float32), device=device)
    module, twin = lazy().to(device), eager(3, affine=True, track_running_stats=True).to(device)
    assert_array_equal(module(x).numpy(), twin(x).numpy())
    assert_array_equal(module.running_var.numpy(), twin.running_var.numpy())
    assert (type(module), module.num_features) == (eager, 3)


@pytest.mark.parametrize(
    "shape, message", [((1, 3), "more than one value"), ((4, 2), r"shape \(2,\)"), ((3,), "2 or 3")]
)
def test_a_refused_input_changes_nothing(shape, message, device):
    module = nn.BatchNorm1d(3).to(device)
    with pytest.raises((RuntimeError, ValueError), match=message):
        module(lucid.ones(shape, device=device))
    assert (module.num_batches_tracked.item(), module.running_mean.tolist()) == (0, [0, 0, 0])


@pytest.mark.parametrize("affine", [False, True])
@pytest.mark.parametrize("per_sample", [False, True])
def test_a_gradient_penalty_differentiates_twice_more(rng, per_sample, affine):
    def slope(x, cotangent, weight):
        x, weight = x if x.requires_grad else x.clone().requires_grad_(), weight if affine else None
        y = (
            F.instance_norm(x, weight=weight)
            if per_sample
            else F.batch_norm(x, None, None, weight, training=True)
        )
        return lucid.autograd.grad(y, [x], cotangent, create_graph=True)[0]

    inputs = [
        lucid.tensor(rng.normal(size=s), requires_grad=True) for s in ((2, 2, 4), (2, 2, 4), 2)
    ]
    lucid.testing.check_gradients(slope, *inputs, order=2)
