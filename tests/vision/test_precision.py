"""Transforms compute wide, round once, and stay inside their dtype's range."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lucid
from lucid.transforms import functional as F

HALVES = [lucid.float16, lucid.bfloat16]
UNIT = np.random.default_rng(0).random((3, 6, 600))
STEPS = {
    "normalize": lambda x: F.normalize(x, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    "normalize in place": lambda x: F.normalize(x.clone(), 0.485, 0.229, inplace=True),
    "grey": F.rgb_to_grayscale,
    "brightness": lambda x: F.adjust_brightness(x, 1.3),
    "contrast": lambda x: F.adjust_contrast(x, 1.7),
    "saturation": lambda x: F.adjust_saturation(x, 1.7),
    "hue": lambda x: F.adjust_hue(x, 0.13),
    "blur": lambda x: F.gaussian_blur(x, 5),
    "resize": lambda x: F.resize(x, (4, 431), "bicubic"),
    "rotate": lambda x: F.rotate(x, 0.3, "bilinear", fill=0.3),
    "shift": lambda x: F.affine(x, 0, (3, 1), 1, 0),
}


@pytest.mark.parametrize("dtype", HALVES, ids=str)
@pytest.mark.parametrize("step", STEPS)
def test_16_bit_floats_are_rounded_once(step, dtype, device):
    image = lucid.tensor(UNIT, dtype=dtype)
    result = STEPS[step](image.to(device))
    assert result.dtype == dtype
    exact, half_step = STEPS[step](image.double()).numpy(), lucid.finfo(dtype).eps / 2
    slack = 1e-4 if step in ("resize", "rotate") else 2e-6  # float32's own, in coordinates
    assert_allclose(result.cpu().double().numpy(), exact, rtol=half_step, atol=slack)


@pytest.mark.parametrize("step", STEPS)
def test_autocast_changes_no_transform(step):
    image = lucid.tensor(UNIT, dtype=lucid.float32)
    with lucid.autocast("cpu"):
        result = STEPS[step](image)
    assert_array_equal(result.numpy(), STEPS[step](image).numpy(), strict=True)


@pytest.mark.parametrize("source", [*HALVES, lucid.float32], ids=str)
@pytest.mark.parametrize("name", ["uint8", "int8", "int16", "uint16"])
def test_black_and_white_survive_conversion(source, name, device):
    dtype, top = getattr(lucid, name), np.iinfo(name).max
    unit = lucid.tensor([0, 0.5, 1, 1.25], dtype=source, device=device)
    levels = F.convert_image_dtype(unit, dtype)
    assert levels.tolist() == [0, pytest.approx(top / 2, abs=0.5), top, top]
    assert F.convert_image_dtype(levels, source)[[0, 2]].tolist() == [0, 1]


@pytest.mark.parametrize("name", ["int8", "int16", "uint16", "int32"])
def test_integers_do_not_wrap_round(name, device):
    top = np.iinfo(name).max
    edge = lucid.tensor(np.tile(np.array([0, 0, 0, top, top, top], name), (3, 2, 1)), device=device)
    for result in (
        F.resize(edge, (2, 24), "bicubic")[..., 13:],
        F.adjust_brightness(edge, 2)[..., 3:],
    ):
        assert result.numpy().min() > top // 2


def test_bytes_ignore_a_16_bit_default_dtype():
    image = lucid.tensor((UNIT * 256).astype(np.uint8))
    steps = [STEPS[name] for name in ("grey", "brightness", "contrast", "saturation", "hue")]
    expected = [step(image).tolist() for step in steps]
    lucid.set_default_dtype(lucid.bfloat16)
    try:
        assert [step(image).tolist() for step in steps] == expected
    finally:
        lucid.set_default_dtype(lucid.float32)
