"""Opening an image file as a person would see it."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from lucid._extras import require

_ORIENTATION, _BITS_PER_SAMPLE = 0x0112, 0x0102
#: Pillow's name for what sets each EXIF orientation upright.
_TURNS = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}
#: What white usually is in the modes whose files do not say.
_WHITES = {"I": (255, 65535), "F": (1, 255, 65535)}


def default_loader(path: str) -> Any:
    """Open an image as RGB, upright, and on white where it is transparent."""
    images = require("PIL.Image", extra="vision")
    try:
        with images.open(path) as stored:
            stored.load()
            image = _upright(stored, path)
        if image.mode.startswith(("I", "F")):  # `convert` would clip at 255
            image = images.fromarray(_as_bytes(np.asarray(image), stored))
        if image.has_transparency_data:
            white = images.new("RGBA", image.size, "white")
            image = images.alpha_composite(white, image.convert("RGBA"))
        return image if image.mode == "RGB" else image.convert("RGB")
    except (OSError, ValueError, SyntaxError, images.DecompressionBombError) as error:
        raise OSError(f"cannot read the image {path!r}: {error}") from error


def _upright(stored: Any, path: str) -> Any:
    """Pillow raises errors of every class on bad metadata, which must not cost the picture."""
    try:
        turn = _TURNS.get(stored.getexif().get(_ORIENTATION))
    except Exception:
        warnings.warn(f"the EXIF data of {path!r} is unreadable, so the image is not turned")
        return stored.copy()
    try:
        return require("PIL.ImageOps", extra="vision").exif_transpose(stored)
    except Exception:  # it writes every field again, and fails on one of the wrong type
        turns = require("PIL.Image", extra="vision").Transpose
        image = stored.transpose(turns[turn]) if turn else stored.copy()
        image.info = {k: v for k, v in image.info.items() if k in ("transparency", "icc_profile")}
        return image


def _as_bytes(levels: np.ndarray, stored: Any) -> np.ndarray:
    if stored.mode == "F" or (stored.mode == "I" and stored.format not in ("PNG", "PPM")):
        white = _guess_white(levels, stored.mode)
    else:
        is_12_bit = getattr(stored, "tag_v2", {}).get(_BITS_PER_SAMPLE) == (12,)
        white = 4095 if is_12_bit else 65535
    scaled = np.rint(levels * (255 / white)) if white <= 255 else levels // ((white + 1) // 256)
    return scaled.astype(np.uint8)


def _guess_white(levels: np.ndarray, mode: str) -> int:
    """Take the first usual range that holds the values, unless that leaves them all near black."""
    low, high, whites = levels.min(), levels.max(), _WHITES[mode]
    white = next((white for white in whites if high <= white), None)
    advice = "Pass ImageFolder a loader that scales them, or save them with 8 or 16 bits"
    if white is None or low < 0 or (white != whites[0] and high < white / 16):
        raise ValueError(
            f"its 32-bit values (mode {mode!r}) run from {low} to {high}, and the file does not "
            f"say what black and white are. {advice}"
        )
    warnings.warn(
        f"images of 32-bit values (mode {mode!r}) do not say what white is, so it was taken to be "
        f"{white} for one that fits that. {advice}."
    )
    return white
