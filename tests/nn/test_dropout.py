"""Dropout: its statistics, its seeding and its gradient."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lucid
from lucid import nn
from lucid.nn import functional as F
from lucid.testing import check_gradients

LAYERS = [
    # layer, input shape, number of axes along which the mask varies
    (nn.Dropout, (20, 30), 2),
    (nn.Dropout1d, (20, 30, 3), 2),
    (nn.Dropout1d, (300, 3), 1),
    (nn.Dropout2d, (20, 30, 2, 2), 2),
    (nn.Dropout3d, (20, 30, 1, 2, 2), 2),
    (nn.Dropout3d, (300, 1, 2, 2), 1),
    (nn.AlphaDropout, (20, 30), 2),
    (nn.FeatureAlphaDropout, (20, 30, 3), 2),
]


@pytest.fixture(autouse=True)
def _seeded():
    lucid.manual_seed(0)


@pytest.mark.parametrize("layer, shape, axes", LAYERS)
class TestLayer:
    @pytest.mark.parametrize("inplace", [False, True])
    def test_drops_a_share_of_whole_units(self, layer, shape, axes, inplace, device):
        x = lucid.ones(shape, device=device, requires_grad=True)
        given = x * 1
        y = layer(0.25, inplace)(given)
        y.sum().backward()
        assert (y is given) == inplace
        dropped = (y.numpy() < 0.5).reshape(*shape[:axes], -1)
        assert_array_equal(dropped.any(-1), dropped.all(-1))
        assert all(np.diff(dropped, axis=axis).any() for axis in range(axes))
        assert dropped.mean() == pytest.approx(0.25, abs=0.08)
        assert_array_equal(x.grad.numpy().reshape(dropped.shape) == 0, dropped)

    def test_the_ends_of_the_range(self, layer, shape, axes, device):
        x = lucid.ones(shape, device=device)
        assert layer(0.0)(x) is x and layer(0.9).eval()(x) is x
        assert not layer(1.0)(x).numpy().any()
        with pytest.raises(ValueError, match="p must be in"):
            layer(1.5)


def test_masks_look_independent():
    first, second = (F.dropout(lucid.ones(2**18), 0.3).numpy() == 0 for _ in range(2))
    assert first.mean() == pytest.approx(0.3, abs=0.004)
    for other in (second, *(np.roll(first, 2**k) for k in range(17))):
        assert abs(np.corrcoef(first, other)[0, 1]) < 0.012


def test_the_seed_fixes_the_mask_on_any_device_and_layout(device, rng):
    x = rng.normal(size=(7, 9)).astype(np.float32)
    expected = F.dropout(lucid.tensor(x), 0.5).numpy()
    assert_array_equal(expected[expected != 0], 2 * x[expected != 0])
    lucid.manual_seed(0)
    assert_array_equal(F.dropout(lucid.tensor(x.T.copy(), device=device).T).numpy(), expected)


@pytest.mark.parametrize("shape", [(), (0, 2)], ids=str)
def test_degenerate_shapes(shape, device):
    x = lucid.ones(shape, dtype=lucid.bfloat16, device=device, requires_grad=True)
    y = F.dropout(x)
    y.sum().backward()
    assert (y.shape, y.dtype) == (shape, lucid.bfloat16) and x.grad.tolist() == y.tolist()


def test_differentiates_twice(rng):
    def function(x):
        lucid.manual_seed(1)
        return F.dropout(x * x, 0.4) * x

    check_gradients(function, lucid.tensor(rng.normal(size=12)).double(), order=2)


def test_alpha_dropout_keeps_mean_and_variance(device, rng):
    x = lucid.tensor(rng.standard_normal(50_000, np.float32), device=device)
    y = F.alpha_dropout(x, 0.3, training=True).numpy()
    assert_allclose([y.mean(), y.var()], [0, 1], atol=0.02)
