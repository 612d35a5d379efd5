"""The text of a tensor."""

from typing import Any

import numpy as np

from lucid._backend import dtypes
from lucid._backend.wrapped import batch_levels
from lucid._graph import Leaf
from lucid._tensor.base import Tensor

__all__ = ["set_printoptions"]

_PROFILES: dict[str, dict[str, Any]] = {
    "default": {"precision": 4, "threshold": 1000, "edgeitems": 3, "linewidth": 80},
    "short": {"precision": 2, "threshold": 1000, "edgeitems": 2, "linewidth": 80},
    "full": {"precision": 4, "threshold": 2**62, "edgeitems": 3, "linewidth": 80},
}
_options: dict[str, Any] = {**_PROFILES["default"], "sci_mode": None}


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Set how tensors print. `profile` is "default", "short" or "full"."""
    if profile is not None and profile not in _PROFILES:
        raise ValueError(
            f"set_printoptions: profile must be one of {list(_PROFILES)}, got {profile!r}"
        )
    given = zip(_PROFILES["default"], (precision, threshold, edgeitems, linewidth), strict=True)
    _options.update(_PROFILES.get(profile or "", {}), sci_mode=sci_mode)
    _options.update({name: value for name, value in given if value is not None})


def _shown(values: np.ndarray) -> np.ndarray:
    """Keep the elements that a summary prints."""
    edge = _options["edgeitems"]
    if values.size > _options["threshold"]:
        for axis, size in enumerate(values.shape):
            if size > 2 * edge:
                values = values.take([*range(edge), *range(size - edge, size)], axis)
    return values


def _float_formatter(values: np.ndarray) -> Any:
    """Choose one notation and width for all the elements."""
    shown = _shown(values).astype(np.float64).ravel()
    sizes = np.abs(shown[np.isfinite(shown) & (shown != 0)])
    least, greatest = (float(sizes.min()), float(sizes.max())) if sizes.size else (1.0, 1.0)
    scientific = _options["sci_mode"]
    if scientific is None:
        scientific = greatest > 1e8 or least < 1e-4 or greatest > 1000 * least
    whole = bool((sizes == np.floor(sizes)).all())
    spec = (
        f".{_options['precision']}e"
        if scientific
        else "#.0f"
        if whole
        else f".{_options['precision']}f"
    )
    width = max(len(format(value, spec)) for value in shown)
    return lambda value: format(float(value), spec).rjust(width)


def _formatters(values: np.ndarray) -> Any:
    if values.dtype.kind == "c":
        real, imag = _float_formatter(values.real), _float_formatter(np.abs(values.imag))

        def both(z: complex) -> str:
            return f"{real(z.real)}{'-' if np.signbit(z.imag) else '+'}{imag(abs(z.imag)).strip()}j"

        return {"all": both}
    return {"all": _float_formatter(values)} if values.dtype.kind == "f" else None


def describe(tensor: Tensor) -> str:
    values, dtype, node = tensor._everything(), tensor.dtype, tensor._history
    if dtype in dtypes.HALVES:
        values = values.astype(np.float32)
    body, notes = "[]", []
    if values.size:
        body = np.array2string(
            values,
            max_line_width=_options["linewidth"],
            precision=_options["precision"],
            separator=", ",
            prefix="tensor(",
            formatter=_formatters(values),
            threshold=int(min(_options["threshold"], 2**62)),
            edgeitems=_options["edgeitems"],
        )
    elif tensor.is_meta:
        body, notes = "...", ["device='meta'", f"size={tensor.shape}"]
    elif tensor.ndim != 1:
        notes.append(f"size={tensor.shape}")
    if sizes := [level.size for level in batch_levels(tensor._data)]:
        notes.append(f"examples={tuple(sizes[::-1])}")
    if tensor.is_gpu:
        notes.append("device='gpu'")
    default = dtypes.get_default_dtype()
    implied = (
        (default, default.to_complex(), dtypes.int64, dtypes.bool) if values.size else (default,)
    )
    if dtype not in implied:
        notes.append(f"dtype={dtype}")
    if node is not None:
        notes.append("requires_grad=True" if isinstance(node, Leaf) else f"grad_fn={node!r}")
    return f"tensor({', '.join([body, *notes])})"
