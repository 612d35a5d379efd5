"""Resizing signals, images and volumes."""

from __future__ import annotations

import math
from collections.abc import Sequence

import lucid
from lucid._backend.types import Shape
from lucid._tensor import Tensor
from lucid._tensor.untracking import as_number
from lucid.nn._kernel.resample import Resample, make_taps
from lucid.nn.functional._arguments import require_tensor
from lucid.nn.functional._spatial import Size, per_axis

__all__ = ["interpolate", "upsample", "upsample_bilinear", "upsample_nearest"]

Scale = float | Sequence[float]

# mode: the kind of table, and the number of spatial dimensions if it is fixed
_MODES = {
    "nearest": ("nearest", None),
    "nearest-exact": ("nearest-exact", None),
    "area": ("area", None),
    "linear": ("linear", 1),
    "bilinear": ("linear", 2),
    "trilinear": ("linear", 3),
    "bicubic": ("cubic", 2),
    "lanczos": ("lanczos", 2),
}


def _checked_kind(input: Tensor, mode: str, align_corners: bool | None, antialias: bool) -> str:
    require_tensor("interpolate", input)
    if mode not in _MODES:
        raise ValueError(f"interpolate: mode must be one of {', '.join(_MODES)}, got {mode!r}")
    kind, rank = _MODES[mode]
    ranks = (1, 2, 3) if rank is None else (rank,)
    if input.ndim - 2 not in ranks or 0 in input.shape[1:]:
        raise RuntimeError(
            f"interpolate: mode {mode!r} takes (N, C) and {' or '.join(map(str, ranks))} more "
            f"dimensions, none empty but N, got shape {tuple(input.shape)}"
        )
    if (align_corners is not None and rank is None) or (align_corners and mode == "lanczos"):
        raise ValueError(f"interpolate: align_corners does not apply to mode {mode!r}")
    if (antialias and rank != 2) or (not antialias and mode == "lanczos"):
        raise ValueError(f"interpolate: mode {mode!r} does not work with antialias={antialias}")
    if not (input.is_floating_point() or input.dtype == lucid.uint8 or kind.startswith("nearest")):
        raise RuntimeError(f"interpolate: mode {mode!r} takes floats or uint8, got {input.dtype}")
    return kind


def _plan(
    old: Shape, size: Size | None, scale_factor: Scale | None, recompute: bool | None
) -> tuple[Shape, list[float]]:
    """Return the new size of each axis, and the distance between its samples."""
    if size is not None and scale_factor is None and not recompute:
        new = per_axis("interpolate", "size", size, len(old), 1)
        return new, [n / count for n, count in zip(old, new, strict=True)]
    if size is not None or scale_factor is None:
        raise ValueError(
            "interpolate: give either size, or scale_factor and perhaps recompute_scale_factor; "
            f"got {size=}, {scale_factor=} and recompute_scale_factor={recompute}"
        )
    given = scale_factor if isinstance(scale_factor, Sequence) else [scale_factor] * len(old)
    scales = [as_number(scale, "interpolate") for scale in given]
    fits = len(scales) == len(old)
    if not fits or not all(1 <= n * scale < 2**31 for n, scale in zip(old, scales, strict=True)):
        raise ValueError(f"interpolate: cannot scale the size {tuple(old)} by {scale_factor}")
    new = tuple(math.floor(n * scale) for n, scale in zip(old, scales, strict=True))
    return _plan(old, new, None, None) if recompute else (new, [1 / scale for scale in scales])


def interpolate(
    input: Tensor,
    size: Size | None = None,
    scale_factor: Scale | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resize the dimensions after (N, C) to `size`, or by `scale_factor`.

    The modes are "nearest", "nearest-exact" (which matches Pillow), "area", "linear" (1-D),
    "bilinear", "bicubic" and "lanczos" (2-D), and "trilinear" (3-D). `align_corners` lines up the
    centres of the corner pixels, not their outer edges. `antialias` smooths before shrinking.

    >>> F.interpolate(lucid.tensor([[[0.0, 4.0]]]), scale_factor=2, mode="linear").tolist()
    [[[0.0, 1.0, 3.0, 4.0]]]
    """
    kind = _checked_kind(input, mode, align_corners, antialias)
    new, steps = _plan(input.shape[2:], size, scale_factor, recompute_scale_factor)
    copies_entries = kind.startswith("nearest") and not input.is_floating_point()
    # The last axis costs the most for each entry, so it goes when the tensor is smallest.
    axes = list(enumerate(zip(input.shape[2:], new, steps, strict=True), 2))
    output = input
    for axis, (old, count, step) in reversed(axes) if new[-1] > input.shape[-1] else axes:
        if count == old and (step == 1 or kind == "linear" or antialias):
            continue
        taps = make_taps(kind, old, count, step, bool(align_corners), bool(antialias))
        if copies_entries:
            output = output.index_select(
                axis, lucid.tensor(taps.sources[:, 0], device=input.device)
            )
        else:
            output = Resample(axis, taps)(output)
    if output.dtype != input.dtype:
        return output.round().clamp(0, 255).to(input.dtype)
    return input.clone() if output is input else output


def upsample(
    input: Tensor,
    size: Size | None = None,
    scale_factor: Scale | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """The older name of `interpolate`."""
    return interpolate(input, size, scale_factor, mode, align_corners)


def upsample_nearest(
    input: Tensor, size: Size | None = None, scale_factor: Scale | None = None
) -> Tensor:
    """The older name of `interpolate(mode="nearest")`."""
    return interpolate(input, size, scale_factor)


def upsample_bilinear(
    input: Tensor, size: Size | None = None, scale_factor: Scale | None = None
) -> Tensor:
    """The older name of `interpolate(mode="bilinear", align_corners=True)`."""
    return interpolate(input, size, scale_factor, "bilinear", align_corners=True)
