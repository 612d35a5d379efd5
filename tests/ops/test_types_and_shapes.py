"""Dtypes, empty shapes and odd layouts."""

import numpy as np
from checking import check, wide_leaf

import lucid
from lucid import autograd
from lucid.nn import functional as F


def test_scalars_do_not_widen_float32():
    """Promotion: a NumPy scalar on either side acts like a Python number."""
    x = lucid.tensor([1.0, 2.0], requires_grad=True)
    for three in (np.float64(3), np.float32(3), np.int64(3)):
        for product in (three * x, x * three):
            assert isinstance(product, lucid.Tensor)
            (slope,) = lucid.autograd.grad(product.sum(), [x])
            assert product.dtype == slope.dtype == lucid.float32
            check(slope, [3, 3])
    counts = lucid.tensor([1, 2])
    assert (counts * x).dtype == (counts * 0.5).dtype == (counts / 2).dtype == lucid.float32


def test_log_softmax_of_empty_and_zero_dim_tensors():
    """Degenerate shapes: an empty axis, or no axis at all, works in both directions."""
    for shape in ((3, 0), (0, 3), ()):
        x = wide_leaf(np.ones(shape))
        y = lucid.nn.functional.log_softmax(x, dim=-1)
        y.sum().backward()
        check(y, np.zeros(shape))
        check(x.grad, np.zeros(shape))


def test_saving_non_contiguous_tensors(tmp_path):
    """Layout: a checkpoint holds the logical order and shape, not the raw memory."""
    x = lucid.tensor([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])
    views = {"t": x.T, "step": x[:, ::2], "wide": x[0].expand(2, 3), "one": x[1, 2]}
    path = str(tmp_path / "checkpoint")
    lucid.save(views, path)
    loaded = lucid.load(path)
    check(loaded["t"], [[1, 4], [2, 5], [3, 6]])
    check(loaded["step"], [[1, 3], [4, 6]])
    check(loaded["wide"], [[1, 2, 3], [1, 2, 3]])
    check(loaded["one"], 6)


def test_average_pooling_in_ceil_mode():
    """Edge shapes: a window outside the input is dropped, an overhanging one is cut."""
    x = wide_leaf(np.arange(24.0).reshape(1, 1, 4, 6))
    y = lucid.nn.functional.avg_pool2d(x, (1, 3), stride=2, padding=(0, 1), ceil_mode=True)
    y.sum().backward()
    check(y, [[[[1 / 3, 2, 4, 2.5], [25 / 3, 14, 16, 8.5]]]])
    used, skipped = np.array([2, 4, 2, 4, 2, 5]) / 6, np.zeros(6)
    check(x.grad, [[[used, skipped, used, skipped]]])


def test_padding_and_patches_pass_complex_gradients(device):
    z = lucid.tensor([[[1 + 2j, 3j]]], device=device, requires_grad=True)
    energy = F.unfold(F.pad(z, (1, 1)), (1, 2)).abs().square().sum()
    np.testing.assert_allclose(autograd.grad(energy, z).tolist(), [[[4 + 8j, 12j]]], atol=1e-5)
