"""Softmax, cross-entropy and negative log-likelihood against their formulas."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lucid
from lucid import nn
from lucid.nn import functional as F
from lucid.testing import check_gradients


def log_softmax(x, axis):
    return x - np.logaddexp.reduce(x, axis, keepdims=True)


def tensor(values, device, **options):
    values = np.asarray(values)
    dtype = lucid.float32 if values.dtype.kind == "f" else lucid.int64
    return lucid.tensor(values, dtype=dtype, device=device, **options)


def numerical_gradient(function, x):
    steps = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
    return np.reshape([(function(x + h) - function(x - h)) / 2e-6 for h in steps], x.shape)


SOFTMAXES = [
    (nn.Softmax, lambda x, axis: np.exp(log_softmax(x, axis))),
    (nn.LogSoftmax, log_softmax),
    (nn.Softmin, lambda x, axis: np.exp(log_softmax(-x, axis))),
]


@pytest.mark.parametrize("layer, reference", SOFTMAXES)
class TestSoftmax:
    @pytest.mark.parametrize("dim", [0, 1, -1])
    def test_value_and_gradient(self, layer, reference, dim, device, rng):
        values, seed = rng.normal(size=(2, 2, 3, 4))
        x = tensor(values, device, requires_grad=True)
        y = layer(dim)(x)
        y.backward(tensor(seed, device))
        assert_allclose(y.numpy(), reference(values, dim), atol=1e-6)
        expected = numerical_gradient(lambda v: (reference(v, dim) * seed).sum(), values)
        assert_allclose(x.grad.numpy(), expected, atol=2e-6)

    @pytest.mark.parametrize("shape", [(), (0, 3), (3, 0)], ids=str)
    def test_degenerate_shapes(self, layer, reference, shape, device):
        x = lucid.ones(shape, device=device, requires_grad=True)
        y = layer(-1)(x)
        y.sum().backward()
        assert y.shape == shape
        assert_allclose(x.grad.numpy(), np.zeros(shape, np.float32), strict=True)

    def test_large_inputs_lose_no_digits(self, layer, reference, device):
        values = np.array([9000.0, 9001.0, 9002.5])
        assert_allclose(layer(0)(tensor(values, device)).numpy(), reference(values, 0), atol=1e-6)

    def test_differentiates_twice(self, layer, reference, rng):
        check_gradients(layer(0), lucid.tensor(rng.normal(size=(3, 2))).double(), order=2)


def test_softmax_options():
    x = lucid.zeros(2, 4, dtype=lucid.int64)
    assert F.softmax(x, axis=0, dtype=lucid.float64).dtype == lucid.float64
    with pytest.warns(UserWarning, match="dim=1 is used"):
        assert F.softmax(x.float())[0, 0].item() == 0.25
    assert nn.Softmax2d()(lucid.zeros(2, 3, 5))[0, 0, 0].item() == 0.5


def test_gumbel_softmax_samples_the_distribution(device):
    lucid.manual_seed(0)
    probabilities = np.array([[0.1], [0.2], [0.7]])
    logits = tensor(np.log(probabilities), device, requires_grad=True)
    samples = F.gumbel_softmax(logits.expand(3, 4000), tau=0.5, hard=True, dim=0)
    assert set(samples.numpy().ravel()) == {0, 1}
    assert_allclose(samples.mean(1, keepdim=True).numpy(), probabilities, atol=0.03)
    samples[2].mean().backward()
    assert np.sign(logits.grad.numpy()).ravel().tolist() == [-1, -1, 1]


def class_loss(scores, target, weight, reduction, smoothing=0.0):
    """The loss of log-probabilities (N, C, ...), ignoring class 2."""
    scores, classes = np.moveaxis(scores, 1, -1), scores.shape[1]
    weight = np.ones(classes) if weight is None else weight
    mass = (np.eye(classes)[target] * (1 - smoothing) + smoothing / classes) * weight
    losses = -(mass * scores).sum(-1) * (target != 2)
    if reduction == "mean":
        return losses.sum() / weight[target[target != 2]].sum()
    return losses.sum() if reduction == "sum" else losses


CLASS_LOSSES = [
    (nn.NLLLoss, {}, lambda x, *rest: class_loss(x, *rest)),
    (nn.CrossEntropyLoss, {}, lambda x, *rest: class_loss(log_softmax(x, 1), *rest)),
    (
        nn.CrossEntropyLoss,
        {"label_smoothing": 0.3},
        lambda x, *rest: class_loss(log_softmax(x, 1), *rest, 0.3),
    ),
]


@pytest.mark.parametrize("weight", [None, np.array([0.5, 2.0, 1.0, 3.0])], ids=["plain", "weight"])
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("layer, options, reference", CLASS_LOSSES, ids=["nll", "ce", "smoothed"])
class TestClassLoss:
    target = np.array([[3, 2, 0], [1, 3, 3]])

    def build(self, layer, options, weight, reduction):
        weight = None if weight is None else tensor(weight, "cpu")
        return layer(weight, ignore_index=2, reduction=reduction, **options)

    def test_value_and_gradient(self, layer, options, reference, reduction, weight, device, rng):
        values = rng.normal(size=(2, 4, 3))
        x = tensor(values, device, requires_grad=True)
        criterion = self.build(layer, options, weight, reduction).to(device)
        loss = criterion(x, tensor(self.target, device))
        seed = rng.normal(size=loss.shape)
        loss.backward(tensor(seed, device))

        def expected(v):
            return reference(v, self.target, weight, reduction)

        assert_allclose(loss.numpy(), expected(values), rtol=1e-5, atol=1e-6)
        slopes = numerical_gradient(lambda v: (expected(v) * seed).sum(), values)
        assert_allclose(x.grad.numpy(), slopes, atol=5e-6)

    def test_differentiates_twice(self, layer, options, reference, reduction, weight, rng):
        criterion = self.build(layer, options, weight, reduction).double()
        x = lucid.tensor(rng.normal(size=(3, 4))).double()
        check_gradients(lambda x: criterion(x, lucid.tensor(self.target[0])), x, order=2)


@pytest.mark.parametrize("loss", [F.cross_entropy, F.nll_loss])
class TestEdges:
    def test_an_ignored_row_spoils_nothing(self, loss, device):
        x = tensor([[0.0, -math.inf], [math.nan, math.inf]], device, requires_grad=True)
        value = loss(x, tensor([0, -100], device))
        value.backward()
        assert value.item() == 0
        assert np.isfinite(x.grad.numpy()).all() and x.grad[1].tolist() == [0, 0]

    @pytest.mark.parametrize("rows", [0, 2])
    def test_no_targets_give_a_zero_gradient(self, loss, rows, device):
        x = lucid.zeros(rows, 3, device=device, requires_grad=True)
        target = lucid.full((rows,), -100, device=device)
        assert loss(x, target, reduction="sum").item() == 0
        mean = loss(x, target)
        mean.backward()
        assert math.isnan(mean.item()) and not x.grad.numpy().any()

    def test_one_unbatched_row(self, loss, device):
        x = tensor(np.log([0.25, 0.75]), device)
        value = loss(x, tensor(0, device), reduction="none")
        assert value.shape == () and value.item() == pytest.approx(math.log(4))

    def test_float16_mean_of_many_rows(self, loss, device):
        x = lucid.full((100_000, 2), -math.log(2), dtype=lucid.float16, device=device)
        value = loss(x, lucid.zeros(100_000, dtype=lucid.int32, device=device))
        assert value.dtype == lucid.float16
        assert value.item() == pytest.approx(math.log(2), rel=1e-3)

    @pytest.mark.parametrize("bad", [-1, 3])
    def test_a_class_out_of_range(self, loss, bad, device):
        x = lucid.zeros(2, 3, device=device, requires_grad=True)
        with pytest.raises(IndexError, match=f"{loss.__name__}: index {bad} is out of range"):
            value = loss(x, tensor([0, bad], device), lucid.ones(3, device=device))
            value.backward()
            value.item()

    def test_bad_arguments(self, loss, device):
        x, target = lucid.zeros(2, 3, device=device), tensor([0, 1], device)
        for arguments, options, message in [
            ((x, target[:1]), {}, "target must have shape"),
            ((x, target.float()), {}, "target must have an integer dtype"),
            ((x, target, x[:, 0]), {}, "weight must have one value"),
            ((x, target, x[0].clone().requires_grad_()), {}, "weight gets no gradient"),
            ((x, target), {"reduction": "average"}, "reduction must be"),
        ]:
            with pytest.raises((RuntimeError, ValueError), match=f"{loss.__name__}: .*{message}"):
                loss(*arguments, **options)

    def test_deprecated_reductions(self, loss):
        x, target = lucid.ones(2, 3), lucid.tensor([0, 1])
        with pytest.warns(UserWarning, match="reduction='sum'"):
            assert loss(x, target, size_average=False) == loss(x, target, reduction="sum")
        with pytest.warns(UserWarning, match="reduction='none'"):
            assert loss(x, target, reduce=False).shape == (2,)


def test_cross_entropy_with_probabilities(device, rng):
    x, target, weight = rng.normal(size=(2, 3, 4)), rng.random((2, 3, 4)), rng.random(3)
    got = F.cross_entropy(*(tensor(v, device) for v in (x, target, weight)), label_smoothing=0.3)
    mass = (0.7 * target + 0.1) * weight[:, None]
    assert got.item() == pytest.approx(-(mass * log_softmax(x, 1)).sum(1).mean(), rel=1e-5)
    masked = F.cross_entropy(tensor([0.0, -math.inf], device), tensor([1.0, 0.0], device))
    assert masked.item() == 0


def test_linear_cross_entropy(device, rng):
    layer = nn.LinearCrossEntropyLoss(3, 4, bias=True, device=device)
    x, target = rng.normal(size=(5, 3)), np.array([0, 1, 3, 3, 1])
    logits = x @ layer.linear.weight.numpy().T + layer.linear.bias.numpy()
    expected = class_loss(log_softmax(logits, 1), target, None, "mean")
    assert layer(tensor(x, device), tensor(target, device)).item() == pytest.approx(expected, 1e-5)
