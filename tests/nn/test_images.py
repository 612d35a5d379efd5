"""Padding, interpolation, sampling and rearranging."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import lucid
from lucid import nn
from lucid.nn import functional as F
from lucid.testing import check_gradients

IMAGE = np.random.default_rng(1).normal(size=(2, 4, 4, 6)).astype(np.float32)
PADDING = [
    ("constant", "constant", "Zero"),
    ("reflect", "reflect", "Reflection"),
    ("replicate", "edge", "Replication"),
    ("circular", "wrap", "Circular"),
]


@pytest.fixture
def image(device):
    return lucid.tensor(IMAGE, device=device)


@pytest.mark.parametrize("mode, numpy_mode, prefix", PADDING)
def test_padding_matches_numpy(mode, numpy_mode, prefix, image):
    expected = np.pad(IMAGE, [(0, 0), (0, 0), (3, 0), (1, 2)], numpy_mode)
    assert_array_equal(getattr(nn, f"{prefix}Pad2d")((1, 2, 3, 0))(image).numpy(), expected)
    for widths, kept in (((0, 0), IMAGE), ((-1, -2), IMAGE[..., 1:-2])):
        assert_array_equal(F.pad(image, widths, mode).zero_().numpy(), 0 * kept)
        assert_array_equal(F.pad(image, widths, mode).numpy(), kept)


@pytest.mark.parametrize(
    "options, expected",
    [
        ({"size": 6}, [0, 0, 8, 16, 16, 40]),
        ({"size": 2, "mode": "nearest-exact"}, [8, 40]),
        ({"size": 3, "mode": "area"}, [4, 12, 28]),
        ({"scale_factor": 2, "mode": "bilinear"}, [0, 2, 6, 10, 14, 22, 34, 40]),
        ({"size": 7, "mode": "bilinear", "align_corners": True}, [0, 4, 8, 12, 16, 28, 40]),
        ({"size": 2, "mode": "bilinear", "antialias": True}, [40 / 7, 176 / 7]),
        ({"size": 2, "mode": "bicubic"}, [3.25, 28.75]),
        ({"scale_factor": (1, 0.6), "mode": "bilinear"}, [8 / 3, 16]),
        ({"scale_factor": (1, 0.6), "mode": "bilinear", "recompute_scale_factor": True}, [4, 28]),
    ],
)
def test_interpolation_of_a_row(options, expected, device):
    row = lucid.tensor([[[[0.0, 8.0, 16.0, 40.0]]]], device=device)
    assert_allclose(F.interpolate(row, **options)[0, 0, 0].numpy(), expected, rtol=1e-6)


def test_an_infinite_pixel_stays_local_in_both_directions(device):
    x = lucid.tensor([[[np.inf, 1.0, 2.0, 3.0]]], device=device, requires_grad=True)
    y = F.interpolate(x, 2)
    assert y.tolist() == [[[np.inf, 2]]]
    assert lucid.autograd.grad(y, x, y.detach()).tolist() == [[[np.inf, 0, 2, 0]]]


def test_integer_images_keep_their_dtype(device):
    labels = lucid.tensor([[[[2**40 + 1, 3]]]], device=device)
    assert F.interpolate(labels, (1, 3)).tolist() == [[[[2**40 + 1, 2**40 + 1, 3]]]]
    pixels = lucid.tensor([[[[0, 255]]]], dtype=lucid.uint8, device=device)
    assert F.interpolate(pixels, (1, 4), mode="bicubic").tolist() == [[[[0, 58, 197, 255]]]]


@pytest.mark.parametrize("corners", [False, True])
@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_sampling_on_an_identity_grid_is_interpolation(mode, corners, image):
    theta = lucid.eye(2, 3, device=image.device).expand(2, 2, 3)
    sampled = F.grid_sample(
        image, F.affine_grid(theta, (2, 4, 7, 5), corners), mode, "border", corners
    )
    resized = F.interpolate(image, (7, 5), mode=mode, align_corners=corners)
    assert_allclose(sampled.view(2, -1).numpy(), resized.view(2, -1).numpy(), atol=1e-5)


@pytest.mark.parametrize(
    "padding, expected", [("zeros", [0, 2, 0]), ("border", [1, 4, 4]), ("reflection", [2, 3, 1])]
)
def test_sampling_beyond_the_edges(padding, expected, device):
    row = lucid.tensor([[[[1.0, 2.0, 4.0]]]], device=device)
    grid = lucid.tensor([[[[-2.0, 0], [1.5, 0], [3, 0]]]], device=device)
    got = F.grid_sample(row, grid, padding_mode=padding, align_corners=True).flatten().tolist()
    assert got == expected


def test_unfold_and_fold(image):
    options = {"kernel_size": (2, 3), "dilation": (2, 1), "padding": (0, 1), "stride": (1, 2)}
    windows = sliding_window_view(np.pad(IMAGE, [(0, 0)] * 3 + [(1, 1)]), (3, 3), axis=(2, 3))
    expected = windows[:, :, :, ::2, ::2].transpose(0, 1, 4, 5, 2, 3).reshape(2, 24, 6)
    patches = nn.Unfold(**options)(image)
    assert_array_equal(patches.numpy(), expected)
    uses = np.array([1, 2, 1, 2, 1, 1], np.float32)
    assert_allclose(nn.Fold((4, 6), **options)(patches).numpy(), IMAGE * uses, rtol=1e-6)


def test_shuffles(image):
    spread = nn.PixelShuffle(2)(image)
    assert_array_equal(spread[:, 0, 1::2, ::2].numpy(), IMAGE[:, 2])
    assert_array_equal(nn.PixelUnshuffle(2)(spread).numpy(), IMAGE)
    assert_array_equal(nn.ChannelShuffle(2)(image).numpy(), IMAGE[:, [0, 2, 1, 3]])
    assert_array_equal(nn.Unflatten(1, (4, 4, -1))(nn.Flatten()(image)).numpy(), IMAGE)


GRADIENTS = {
    **{mode: lambda x, mode=mode: F.pad(x, (2, -1, 1, 1), mode) for mode, _, _ in PADDING},
    **{
        mode: lambda x, mode=mode: F.interpolate(x, (5, 2), mode=mode)
        for mode in ("nearest", "area", "bilinear", "bicubic")
    },
    **{
        f"sample {mode}": lambda x, mode=mode: F.grid_sample(x, x.movedim(1, 3), mode, "reflection")
        for mode in ("bilinear", "bicubic")
    },
    "lanczos": lambda x: F.interpolate(x, 2, mode="lanczos", antialias=True),
    "patches": lambda x: F.fold(F.unfold(x, 2, padding=1) ** 2, (3, 4), 2, padding=1),
}


@pytest.mark.parametrize("function", GRADIENTS.values(), ids=GRADIENTS)
def test_gradients(function):
    values = IMAGE[:1, :2, :3, :4]
    check_gradients(function, lucid.tensor(values, dtype=lucid.float64), order=2)
    on_both = [lucid.tensor(values, device=d, requires_grad=True) for d in ("cpu", "gpu")]
    cpu, gpu = (lucid.autograd.grad(function(x).sin().sum(), x).numpy() for x in on_both)
    assert_allclose(gpu, cpu, atol=1e-4)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: F.pad(x, (1,)),
        lambda x: F.pad(x, (6, 0), "reflect"),
        lambda x: F.pad(x, (-4, -3)),
        lambda x: F.pad(x, (1, 1), "replicate", value=2),
        lambda x: F.interpolate(x),
        lambda x: F.interpolate(x, scale_factor=0.1),
        lambda x: F.interpolate(x, 3, mode="linear"),
        lambda x: F.interpolate(x, 3, align_corners=True),
        lambda x: F.grid_sample(x, x),
        lambda x: F.affine_grid(x[0], (4, 1, 2, 2)),
        lambda x: F.unfold(x, 5),
        lambda x: F.fold(x[0], 9, 2),
        lambda x: F.pixel_shuffle(x, 3),
    ],
)
def test_bad_input_names_the_call(call, image):
    with pytest.raises((RuntimeError, ValueError), match=f"^{call.__code__.co_names[1]}: "):
        call(image)
