"""The top-level comparisons and choices."""

from typing import Any

from lucid._functions._wrappers import function, written_to
from lucid._tensor import Tensor
from lucid._tensor._methods import comparison
from lucid._tensor.overriding import rescued

__all__ = [
    "allclose", "bitwise_and", "bitwise_left_shift", "bitwise_not", "bitwise_or",
    "bitwise_right_shift", "bitwise_xor", "clamp", "clamp_max", "clamp_min", "clip", "eq", "equal",
    "fmax", "fmin", "ge", "greater", "greater_equal", "gt", "is_nonzero", "isclose", "isfinite",
    "isinf", "isnan", "isneginf", "isposinf", "le", "less", "less_equal", "logical_and",
    "logical_not", "logical_or", "logical_xor", "lt", "masked_fill", "maximum", "minimum",
    "nan_to_num", "ne", "not_equal", "where",
]  # fmt: skip


eq = function(Tensor.eq)
ne = function(Tensor.ne)
lt = function(Tensor.lt)
le = function(Tensor.le)
gt = function(Tensor.gt)
ge = function(Tensor.ge)
less = function(Tensor.less)
less_equal = function(Tensor.less_equal)
greater = function(Tensor.greater)
greater_equal = function(Tensor.greater_equal)
not_equal = function(Tensor.not_equal)
bitwise_and = function(Tensor.bitwise_and)
bitwise_or = function(Tensor.bitwise_or)
bitwise_xor = function(Tensor.bitwise_xor)
bitwise_not = function(Tensor.bitwise_not)
bitwise_left_shift = function(Tensor.bitwise_left_shift)
bitwise_right_shift = function(Tensor.bitwise_right_shift)
logical_and = function(Tensor.logical_and)
logical_or = function(Tensor.logical_or)
logical_xor = function(Tensor.logical_xor)
logical_not = function(Tensor.logical_not)
isnan = function(Tensor.isnan)
isinf = function(Tensor.isinf)
isfinite = function(Tensor.isfinite)
isposinf = function(Tensor.isposinf)
isneginf = function(Tensor.isneginf)
isclose = function(Tensor.isclose)
allclose = function(Tensor.allclose)
equal = function(Tensor.equal)
maximum = function(Tensor.maximum)
minimum = function(Tensor.minimum)
fmax = function(Tensor.fmax)
fmin = function(Tensor.fmin)
clamp = function(Tensor.clamp)
clip = function(Tensor.clip)
clamp_min = function(Tensor.clamp_min)
clamp_max = function(Tensor.clamp_max)
nan_to_num = function(Tensor.nan_to_num)
masked_fill = function(Tensor.masked_fill)
is_nonzero = function(Tensor.is_nonzero)


def where(condition: Any, input: Any = None, other: Any = None, *, out: Any = None) -> Any:
    """Return `input` where `condition` is true, and `other` elsewhere.

    With only a condition, it is `nonzero(condition, as_tuple=True)`.

    >>> lucid.where(lucid.tensor([True, False]), 1.0, lucid.tensor([5.0, 6.0]))
    tensor([1., 6.])
    """
    if input is None and other is None:
        return condition.nonzero(as_tuple=True)
    try:
        return written_to(out, comparison.where(condition, input, other), "where")
    except Exception:
        return rescued(where, (condition, input, other), {}, out)
