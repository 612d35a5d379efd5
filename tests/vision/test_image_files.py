"""Pillow's modes, and metadata as cameras and editors really write it."""

import struct

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

import lucid
from lucid.transforms import functional as F

RAMP = np.array([[0, 51, 102], [153, 204, 255]], np.uint8)
UPRIGHT = {1: RAMP, 2: RAMP[:, ::-1], 3: RAMP[::-1, ::-1], 4: RAMP[::-1], 5: RAMP.T}
UPRIGHT |= {6: np.rot90(RAMP, -1), 7: RAMP[::-1, ::-1].T, 8: np.rot90(RAMP)}


@pytest.fixture
def reread(tmp_path):
    def reread(image, kind, **options):
        (tmp_path / "class").mkdir(exist_ok=True)
        image.save(tmp_path / "class" / f"a.{kind}", **options)
        return lucid.datasets.ImageFolder(tmp_path)[0][0]

    return reread


def exif(orientation, tag, kind, count, value):
    fields = struct.pack("<HHIHH", 0x0112, 3, 1, orientation, 0)
    fields += struct.pack("<HHI4s", tag, kind, count, value)
    return b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + fields + bytes(4)


@pytest.mark.parametrize("orientation", UPRIGHT)
def test_a_mistyped_field_does_not_hide_the_orientation(orientation, reread):
    image = reread(Image.fromarray(RAMP), "png", exif=exif(orientation, 0x011A, 2, 3, b"72"))
    assert_array_equal(np.asarray(image)[..., 0], UPRIGHT[orientation])
    assert_array_equal(ImageOps.exif_transpose(image), image)  # it is not turned twice


@pytest.mark.filterwarnings("ignore::UserWarning")  # Pillow's, about the fields
@pytest.mark.parametrize("kind", ["jpg", "png", "webp"])
def test_any_field_may_have_any_type(kind, reread):
    for tag in (0x010F, 0x011A, 0x0128, 0x0132, 0x0213, 0x8769, 0x8825):
        for code in range(1, 13):
            image = reread(Image.new("RGB", (8, 4)), kind, exif=exif(6, tag, code, 1, b"\x09"))
            assert image.size == (4, 8)


def test_unreadable_metadata_is_named_and_left(reread):
    with pytest.warns(UserWarning, match=r"EXIF.*a\.png"):
        image = reread(Image.fromarray(RAMP), "png", exif=b"Exif\0\0not a TIFF header")
    assert_array_equal(np.asarray(image)[..., 0], RAMP)


@pytest.mark.parametrize(
    "dtype, white", [("i4", 255), ("i4", 65535), ("f4", 1), ("f4", 255), ("f4", 65535)]
)
def test_32_bit_images_in_a_usual_range(dtype, white, reread):
    levels = (RAMP.astype(float) * white / 255).astype(dtype)
    with pytest.warns(UserWarning, match=f"32-bit.* {white} "):
        assert_array_equal(np.asarray(reread(Image.fromarray(levels), "tif"))[..., 0], RAMP)


@pytest.mark.parametrize(
    "dtype, level",
    [("i4", -1000), ("i4", 2**20), ("i4", 1000), ("f4", 1.5), ("f4", -0.5), ("f4", np.nan)],
)
def test_32_bit_images_in_another_range_are_refused(dtype, level, reread):
    with pytest.raises(OSError, match=r"a\.tif.*32-bit.*loader"):
        reread(Image.fromarray(np.array([[0, level]], dtype)), "tif")


@pytest.mark.parametrize(
    "kind, dtype", [("tif", "<u2"), ("tif", ">u2"), ("png", "u2"), ("pgm", "i4")]
)
def test_16_bit_images_keep_their_scale(kind, dtype, reread):
    dim = RAMP // 51
    image = reread(Image.fromarray((dim.astype(int) * 257).astype(dtype)), kind)
    assert_array_equal(np.asarray(image)[..., 0], dim)


@pytest.mark.parametrize("mode", ["L", "LA", "P", "PA", "RGBA", "RGBX", "CMYK", "YCbCr", "LAB"])
def test_other_modes_look_the_same(mode, reread):
    stored = Image.fromarray(RAMP).convert("RGB").convert(mode)
    if mode == "YCbCr" and tuple(map(int, Image.__version__.split(".")[:2])) <= (12, 0):
        with pytest.raises(OSError, match="cannot read the image"):  # which it wrote itself
            reread(stored, "tif")
        return
    assert_allclose(np.asarray(reread(stored, "tif"), float), np.dstack([RAMP] * 3), atol=2)


def test_a_one_bit_image_holds_ordinary_booleans(device):
    mask = F.pil_to_tensor(Image.fromarray(RAMP > 127)).to(device)
    assert mask.view(lucid.uint8).tolist() == mask.bfloat16().tolist() == [[[0] * 3, [1] * 3]]


def test_a_big_endian_image_keeps_its_values():
    assert F.pil_to_tensor(Image.fromarray(RAMP.astype(">u2"))).tolist() == [RAMP.tolist()]
