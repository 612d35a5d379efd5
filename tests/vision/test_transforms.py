import colorsys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import lucid
from lucid import transforms as T
from lucid.transforms import functional as F

PIXELS = np.random.default_rng(0).integers(256, size=(6, 8, 3), dtype=np.uint8)


@pytest.fixture(params=["pillow", "cpu", "gpu"])
def image(request):
    picture = Image.fromarray(PIXELS)
    return picture if request.param == "pillow" else F.pil_to_tensor(picture).to(request.param)


def pixels(image):
    return np.asarray(image.permute(1, 2, 0) if isinstance(image, lucid.Tensor) else image)


def padded(rows, columns, mode="constant", **options):
    return np.pad(PIXELS, (rows, columns, (0, 0)), mode, **options)


GREY = PIXELS @ [0.299, 0.587, 0.114]
EXACT = [
    (T.CenterCrop((2, 4)), PIXELS[2:4, 2:6]),
    (T.CenterCrop((9, 2)), padded((1, 2), (0, 0))[:, 3:5]),
    (lambda x: F.crop(x, -1, 6, 3, 4), padded((1, 0), (0, 2))[:3, 6:]),
    (T.Pad((1, 2), fill=7), padded((2, 2), (1, 1), constant_values=7)),
    (T.Pad(1, fill=(7, 7, 7)), padded((1, 1), (1, 1), constant_values=7)),
    (T.Pad((-1, 0, 0, -2)), PIXELS[:-2, 1:]),
    *(
        (T.Pad((1, 2, 3, 0), padding_mode=m), padded((2, 0), (1, 3), m))
        for m in ("edge", "reflect", "symmetric")
    ),
    (T.RandomHorizontalFlip(1), PIXELS[:, ::-1]),
    (T.RandomHorizontalFlip(0), PIXELS),
    (T.RandomVerticalFlip(1), PIXELS[::-1]),
    (T.Resize(12, T.InterpolationMode.NEAREST), PIXELS.repeat(2, 0).repeat(2, 1)),
    (T.Resize((6, 16), Image.NEAREST), PIXELS.repeat(2, 1)),
    (T.RandomRotation((90, 90), expand=True), np.rot90(PIXELS)),
    (T.RandomAffine((180, 180)), np.rot90(PIXELS, 2)),
    (
        lambda x: F.affine(x, 0, (2, 1), 1, 0, fill=7),
        padded((1, 0), (2, 0), constant_values=7)[:6, :8],
    ),
    (T.RandomApply([F.hflip, F.vflip], p=1), PIXELS[::-1, ::-1]),
    (T.RandomOrder([F.hflip, T.Lambda(F.vflip)]), PIXELS[::-1, ::-1]),
    (T.RandomChoice([F.hflip, F.vflip], p=[0, 2]), PIXELS[::-1]),
    (T.ColorJitter(), PIXELS),
]
ROUNDED = [
    (T.Grayscale(3), np.dstack([GREY] * 3)),
    (T.RandomGrayscale(1), np.dstack([GREY] * 3)),
    (T.ColorJitter(brightness=(1.5, 1.5)), (PIXELS * 1.5).clip(0, 255)),
    (T.ColorJitter(contrast=(0.5, 0.5)), (PIXELS + GREY.mean()) / 2),
    (T.ColorJitter(saturation=(0.5, 0.5)), (PIXELS + GREY[..., None]) / 2),
    (
        T.GaussianBlur((3, 1), 1e3),
        sum(padded((0, 0), (1, 1), "reflect")[:, i : i + 8] / 3 for i in range(3)),
    ),
    (T.Resize((3, 4)), np.asarray(Image.fromarray(PIXELS).resize((4, 3), Image.BILINEAR))),
]


@pytest.mark.parametrize("transform, expected", EXACT, ids=range(len(EXACT)))
def test_moving_pixels(transform, expected, image):
    assert_array_equal(pixels(transform(image)), expected, strict=True)


@pytest.mark.parametrize("transform, expected", ROUNDED, ids=range(len(ROUNDED)))
def test_changing_pixels(transform, expected, image):
    assert_allclose(pixels(transform(image)).astype(float), expected, atol=1.5)


def test_hue(device):
    hsv = [colorsys.rgb_to_hsv(*rgb) for rgb in PIXELS.reshape(-1, 3) / 255]
    expected = [colorsys.hsv_to_rgb((h - 0.3) % 1, s, v) for h, s, v in hsv]
    got = F.adjust_hue(F.to_tensor(PIXELS).to(device), -0.3)
    assert_allclose(pixels(got).reshape(-1, 3), expected, atol=1e-5)
    assert F.adjust_hue(Image.new("RGB", (1, 1), "red"), 1 / 3).getpixel((0, 0)) == (0, 255, 0)


@pytest.mark.parametrize(
    "transform, shape",
    [
        (T.Resize(3), (3, 4)),
        (T.Resize(9, max_size=10), (7, 10)),
        (T.RandomCrop(9, pad_if_needed=True), (9, 9)),
        (T.RandomResizedCrop(5), (5, 5)),
        (T.RandomResizedCrop((2, 3), scale=(4, 5)), (2, 3)),
    ],
)
def test_sizes(transform, shape, image):
    assert pixels(transform(image)).shape == (*shape, 3)


def test_random_crops_follow_the_seed_and_reach_every_place():
    def corners():
        lucid.manual_seed(0)
        crop = T.RandomCrop(2, padding=(1, 0), fill=-1)
        return [tuple(crop(lucid.arange(3).reshape(3, 1))[0].tolist()) for _ in range(40)]

    assert corners() == corners()
    assert set(corners()) == {(-1, 0), (0, -1), (-1, 1), (1, -1)}


def test_erasing_fills_one_rectangle_of_a_copy(device):
    lucid.manual_seed(0)
    ones = lucid.ones(3, 10, 10, device=device)
    erased = T.RandomErasing(1, scale=(0.16, 0.16), ratio=(1, 1), value=(2, 3, 4))(ones)
    assert (erased - ones).sum(dim=(1, 2)).tolist() == [16, 32, 48]


@pytest.mark.parametrize("mode", ["1", "L", "LA", "RGB", "RGBA"])
def test_to_tensor_and_back(mode):
    picture = Image.fromarray(PIXELS).convert(mode)
    tensor = T.ToTensor()(picture)
    assert tensor.shape == (len(picture.getbands()), 6, 8) and tensor.dtype == lucid.float32
    assert T.ToPILImage()(tensor).tobytes() == picture.convert(mode.replace("1", "L")).tobytes()


def test_scales(device):
    tensor = T.ConvertImageDtype(lucid.float32)(T.PILToTensor()(PIXELS).to(device))
    assert_array_equal(pixels(F.convert_image_dtype(tensor, lucid.uint8)), PIXELS, strict=True)
    normalized = T.Normalize((0, 0.5, 1), (1, 2, 4))(tensor)
    assert_allclose(pixels(normalized), (PIXELS / 255 - [0, 0.5, 1]) / [1, 2, 4], atol=1e-6)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: T.Compose([T.ToTensor]), r"Add \(\)"),
        (lambda: T.Normalize(0, 1)(Image.new("L", (1, 1))), "ToTensor first"),
        (lambda: T.Normalize((0, 0, 0), 1)(lucid.ones(1, 2, 2)), r"\(1, 2, 2\)"),
        (lambda: T.Normalize(0, 0)(lucid.ones(1, 2, 2)), "zero"),
        (lambda: T.Resize(0), "positive"),
        (lambda: T.Resize(2)(PIXELS), "ndarray"),
        (lambda: T.RandomCrop(3)(lucid.ones(2, 2)), "pad_if_needed"),
        (lambda: T.RandomHorizontalFlip(2), "between 0 and 1"),
        (lambda: T.ColorJitter(hue=0.6), "hue"),
        (lambda: T.RandomRotation(-5), "degrees"),
        (lambda: T.ToPILImage()(lucid.ones(8, 8, 3)), r"\(8, 8, 3\)"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
