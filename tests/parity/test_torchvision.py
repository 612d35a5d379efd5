"""Transforms, image grids, models and download addresses, against torchvision's."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from parity.with_torchvision import torchvision
from PIL import Image

import lucid
from lucid import datasets, transforms
from lucid.torch import vision

PIXELS = np.random.default_rng(0).integers(256, size=(11, 14, 3), dtype=np.uint8)
NEAREST, BILINEAR, BICUBIC = 0, 2, 3
CALLS = [
    *(("resize", (size, mode)) for size in (5, [20, 9]) for mode in (NEAREST, BILINEAR, BICUBIC)),
    ("resize", (12, BILINEAR, 13)),
    *(("center_crop", (size,)) for size in (4, 5, [14, 17], [12, 3])),
    ("crop", (-2, 9, 6, 8)),
    ("resized_crop", (1, 2, 7, 5, [6, 6])),
    *(("pad", ([1, 2, 3, -1], 0, mode)) for mode in ("constant", "edge", "reflect", "symmetric")),
    ("hflip", ()),
    ("vflip", ()),
    ("rotate", (31.0,)),
    ("rotate", (-52.0, BILINEAR, True)),
    ("rotate", (17.0, NEAREST, False, [3, 4], [1.0, 0.0, 1.0])),
    ("affine", (21.0, [2, -1], 1.3, [11.0, -7.0])),
    ("affine", (-33.0, [0, 1], 0.7, 9.0, BILINEAR, None, [2, 5])),
    ("rgb_to_grayscale", (3,)),
    *(
        (f"adjust_{name}", (x,))
        for name in ("brightness", "contrast", "saturation")
        for x in (0.4, 1.7)
    ),
    ("adjust_hue", (0.21,)),
    ("adjust_hue", (-0.4,)),
    ("gaussian_blur", ([3, 5],)),
    ("gaussian_blur", (5, [0.7, 1.9])),
]


@pytest.mark.parametrize("kind", ["pillow", "to_tensor", "pil_to_tensor"])
@pytest.mark.parametrize("name, arguments", CALLS, ids=str)
def test_functions_agree(name, arguments, kind):
    def run(functional):
        image = Image.fromarray(PIXELS)
        image = image if kind == "pillow" else getattr(functional, kind)(image)
        return np.asarray(getattr(functional, name)(image, *arguments))

    ours, theirs = run(transforms.functional), run(torchvision.transforms.functional)
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    # A byte may round the other way when the float behind it differs in its last bit.
    assert_allclose(ours * 1.0, theirs * 1.0, atol=1e-5 if kind == "to_tensor" else 1)


@pytest.mark.parametrize(
    "options", [{}, {"nrow": 2, "normalize": True, "scale_each": True, "pad_value": 0.5}]
)
def test_grids_agree(options, rng):
    images = rng.normal(size=(5, 1, 3, 4)).astype(np.float32)
    expected = torchvision.utils.make_grid(torch.tensor(images), **options)
    assert_allclose(vision.utils.make_grid(lucid.tensor(images), **options), expected, atol=1e-6)


@pytest.mark.parametrize("name", ["vgg11", "vgg13", "vgg16", "vgg19"])
def test_vgg_agrees(name, monkeypatch, rng):
    with torch.device("meta"):  # its classifier is narrowed below, from 120 million weights
        theirs = getattr(torchvision.models, name)(num_classes=3)
    monkeypatch.setattr("lucid.torch._vgg._HIDDEN", 8)
    ours = getattr(vision.models, name)(num_classes=3)
    for key, weight in theirs.state_dict().items():
        owner, _, kind = key.rpartition(".")
        mine = ours.get_parameter(key)
        assert mine.shape == tuple(8 if size == 4096 else size for size in weight.shape)
        setattr(theirs.get_submodule(owner), kind, torch.nn.Parameter(torch.tensor(mine.numpy())))
    x = rng.normal(size=(1, 3, 32, 64)).astype(np.float32)
    expected = theirs.eval()(torch.tensor(x)).detach().numpy()
    assert_allclose(ours.eval()(lucid.tensor(x)), expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize("name", ["MNIST", "FashionMNIST", "CIFAR10", "CIFAR100"])
def test_addresses_and_checksums_agree(name):
    ours, theirs = getattr(datasets, name), getattr(torchvision.datasets, name)
    if "MNIST" in name:
        assert set(ours.mirrors) <= set(theirs.mirrors)
        assert (ours.resources, ours.classes) == (theirs.resources, theirs.classes)
    else:
        assert (ours.url, ours.tgz_md5) == (theirs.url, theirs.tgz_md5)
