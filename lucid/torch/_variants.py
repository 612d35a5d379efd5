"""Other spellings of Lucid's operations: `sigmoid_(x)`, `_foreach_add_`, `permute_copy`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import lucid

_IN_PLACE = """
    abs acos acosh addmv asin asinh atan atanh ceil clamp clamp_max clamp_min clip cos cosh deg2rad
    detach erf erfc exp exp2 expm1 fill fix floor frac gcd i0 index_put lcm ldexp log log10 log1p
    log2 logit nan_to_num neg negative rad2deg reciprocal round rsqrt sigmoid sin sinc sinh sqrt
    square tan tanh trunc xlogy zero
"""
_FOR_EACH = """
    abs add addcdiv addcmul clamp_max clamp_min cos div exp lerp log maximum minimum mul neg
    pow reciprocal rsqrt sigmoid sign sin sqrt sub tanh
"""
_COPIED = (
    "as_strided detach diagonal expand permute select squeeze t transpose unfold unsqueeze view"
)


def _method(name: str) -> Callable[..., Any]:
    return lambda input, *args, **kwargs: getattr(input, name)(*args, **kwargs)


def _copy_of(name: str) -> Callable[..., Any]:
    return lambda input, *args, **kwargs: getattr(input, name)(*args, **kwargs).clone()


def _for_each(name: str) -> Callable[..., Any]:
    method = {"maximum": "clamp_min", "minimum": "clamp_max"}.get(name.rstrip("_"))
    method = method + "_" * name.endswith("_") if method else name

    def call(tensors: Sequence[lucid.Tensor], *operands: Any, **options: Any) -> Any:
        if name.startswith("addc") and len(operands) == 3:
            *operands, values = operands  # type: ignore[assignment]
        else:
            values = options.pop("scalars", options.pop("value", None))
        if name == "norm" and "ord" in options:
            options["p"] = options.pop("ord")
        if isinstance(values, lucid.Tensor):
            values = values.tolist()
        count = len(tensors)
        columns = [x if isinstance(x, list | tuple) else [x] * count for x in (values, *operands)]
        return tuple(
            getattr(tensor, method)(*rest, **options, **({} if value is None else {"value": value}))
            for tensor, value, *rest in zip(tensors, *columns, strict=True)
        )

    return call


_FUNCTIONS = {
    **{f"{name}_": _method(f"{name}_") for name in _IN_PLACE.split()},
    **{f"{name}_copy": _copy_of(name) for name in _COPIED.split()},
    **{f"_foreach_{n}{end}": _for_each(n + end) for n in _FOR_EACH.split() for end in ("", "_")},
    **{f"_foreach_{name}": _for_each(name) for name in ("copy_", "norm", "zero_")},
}
for _name, _function in _FUNCTIONS.items():
    _function.__name__ = _function.__qualname__ = _name
globals().update(_FUNCTIONS)

__all__ = list(_FUNCTIONS)
