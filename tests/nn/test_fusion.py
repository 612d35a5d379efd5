"""The backward fusion patterns of `lucid.nn`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lucid
from lucid.autograd import _fusion, explain
from lucid.nn import functional as F
from lucid.nn._kernel import fusion
from lucid.testing import check_gradients

TARGET = lucid.tensor([2, 0, 1, 1, 3])
IMAGES = np.random.default_rng(1).normal(size=(5, 2, 4, 4))


def nll(weighted=False, **options):
    def outer(scores):
        weight = lucid.tensor([0.5, 2, 1, 3], dtype=scores.dtype) if weighted else None
        return F.nll_loss(scores, TARGET, weight, **options)

    return "log-softmax into NLL", [(5, 4)], lambda x: x.log_softmax(1), outer


def first_layer(weight, bias=None):
    return F.conv2d(lucid.tensor(IMAGES, dtype=weight.dtype), weight, bias, padding=1)


def pooled(x):
    return F.max_pool2d(x, 3, 2, 1)


# pattern, shapes of the inputs, inner function, outer function
CASES = {
    "softmax of rows": ("log of softmax", [(3, 19)], lambda x: x.softmax(1), lucid.log),
    "softmax of columns": ("log of softmax", [(3, 4, 2)], lambda x: x.softmax(1), lucid.log),
    "nll": nll(),
    "nll, weighted": nll(weighted=True, ignore_index=1),
    "nll, summed": nll(reduction="sum", ignore_index=0),
    "nll of each row": nll(weighted=True, reduction="none"),
    "relu, max pooling": ("ReLU into max pooling", [(2, 5, 4, 5)], F.relu, pooled),
    "convolution, relu": ("convolution into activation", [(3, 2, 3, 3), (3,)], first_layer, F.relu),
    "convolution, silu": ("convolution into activation", [(3, 2, 1, 1)], first_layer, F.silu),
}


@pytest.fixture(autouse=True)
def no_thresholds(monkeypatch):
    for pattern in set(map(type, _fusion.PATTERNS.values())):
        monkeypatch.setattr(pattern, "min_size", 0)
    monkeypatch.setattr(fusion._ActivatedConvolution, "_PIECE", 100)


def leaves(rng, shapes, dtype=lucid.float32):
    return [lucid.tensor(rng.normal(size=s), dtype=dtype, requires_grad=True) for s in shapes]


def patterns(y):
    return [name for group in explain(y) for name in group.patterns]


@pytest.mark.parametrize("name, shapes, inner, outer", CASES.values(), ids=CASES)
class TestPattern:
    def test_fused_equals_unfused(self, name, shapes, inner, outer, rng, monkeypatch):
        xs = leaves(rng, shapes)
        y = outer(inner(*xs))
        seed = lucid.randn_like(y)
        assert patterns(y) == [name]
        fused = lucid.autograd.grad(y, xs, seed, retain_graph=True)
        monkeypatch.setattr(lucid, "ENABLE_FUSION", False)
        for got, want in zip(fused, lucid.autograd.grad(y, xs, seed), strict=True):
            assert_allclose(got.numpy(), want.numpy(), rtol=1e-5, atol=1e-5, strict=True)

    def test_matches_finite_differences(self, name, shapes, inner, outer, rng):
        xs = leaves(rng, shapes, lucid.float64)
        assert patterns(outer(inner(*xs))) == [name]
        check_gradients(lambda *xs: outer(inner(*xs)), *xs, order=1)

    def test_an_observed_inner_gradient_prevents_it(self, name, shapes, inner, outer, rng):
        middle, seen = inner(*leaves(rng, shapes)), []
        y = outer(middle)
        asked = lucid.autograd.grad(y, middle, retain_graph=True)
        handle = middle.register_hook(seen.append)
        assert patterns(y) == []
        y.backward(retain_graph=True)
        handle.remove()
        middle.retain_grad()
        assert patterns(y) == []
        y.backward()
        assert asked.tolist() == seen[0].tolist() == middle.grad.tolist()

    def test_a_second_consumer_prevents_it(self, name, shapes, inner, outer, rng):
        middle = inner(*leaves(rng, shapes))
        assert patterns(outer(middle).sum() + middle.sum()) == []


def test_a_probability_of_zero_leaves_the_gradient_finite():
    x = lucid.tensor([0.0, -200.0], requires_grad=True)
    x.softmax(0).log().backward(lucid.tensor([0.0, 1.0]))
    assert x.grad.tolist() == [-1.0, 1.0]


def test_pooled_maxima_may_be_overwritten():
    x = lucid.tensor([[[1.0, 3.0, -1.0, -2.0]]], requires_grad=True)
    y = F.max_pool1d(x.relu(), 2)
    y.neg_().add_(1)
    assert "ReLU into max pooling" in patterns(y)
    assert lucid.autograd.grad(y, x).tolist() == [[[0, -1, 0, 0]]]


def test_all_rows_ignored_give_a_zero_gradient():
    x = lucid.ones(2, 3, requires_grad=True)
    loss = F.nll_loss(x.log_softmax(1), lucid.tensor([-100, -100]))
    assert patterns(loss) == ["log-softmax into NLL"]
    assert not lucid.autograd.grad(loss, x).any()


def test_what_does_not_fit_a_pattern_is_left_alone(rng):
    x, weight, images, kernel = leaves(rng, [(5, 4), (2, 4), (1, 1, 3), (1, 1, 2)])
    assert patterns(F.nll_loss(x.log_softmax(0), TARGET)) == []
    assert patterns(F.linear(x, weight).relu()) == []
    assert patterns(F.conv1d(images, kernel).relu()) == []


def test_a_write_to_a_saved_value_is_still_reported(rng):
    x, weight, bias = leaves(rng, [(5, 3), (4, 3), (4,)])
    y = F.linear(x, weight, bias).relu()
    weight.detach()[0] = 2
    with pytest.raises(lucid.BackwardError, match="changed afterwards"):
        y.backward()


def test_whether_a_gradient_is_finite_does_not_depend_on_size(monkeypatch):
    monkeypatch.undo()  # the real thresholds
    finite = set()
    for rows in (2, 255, 256):
        x = lucid.zeros(rows, 1024)
        x[:, 0] = 200
        x.requires_grad_().softmax(1).log()[:, 0].sum().backward()
        finite.add(x.grad.isfinite().all().item())
    assert finite == {True}


@pytest.mark.parametrize(
    "loss",
    [
        lambda x: x.exp().log().sum(),
        lambda x: (x * 1e-20 * 1e20 * 1e20).sum(),
        lambda x: F.nll_loss((x - lucid.inf).log_softmax(1), lucid.full((len(x),), -100)),
    ],
)
def test_no_other_gradient_is_finite_at_only_some_sizes(loss, monkeypatch):
    monkeypatch.undo()
    xs = [lucid.full((rows, 1024), 200.0, requires_grad=True) for rows in (1, 512)]
    assert len({lucid.autograd.grad(loss(x), x).isfinite().all().item() for x in xs}) == 1
