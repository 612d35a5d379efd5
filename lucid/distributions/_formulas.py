"""Running a distribution's formulas in a wide dtype, and rounding their results once.

A formula sees a working copy of its distribution. The copy's parameters have one dtype and device,
and are not broadcast, so that what depends on one number is computed once. The formulas of a
working copy call each other directly, with no checks.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import lucid
from lucid import Size, Tensor
from lucid.distributions import constraints
from lucid.distributions._arguments import (
    broadcast,
    common_device,
    common_form,
    converted,
    operand,
)

_Method = TypeVar("_Method", bound=Callable[..., Tensor])
HOST = lucid.device("cpu")


def evaluate(function: Callable[..., Tensor], *operands: Any, exact: bool = False) -> Tensor:
    """Call a function on working copies of distributions, and on tensors of the same form.

    That is float32 or wider on their device or, if `exact`, float64 on the CPU.
    """
    groups = [[x] if isinstance(x, Tensor) else x._tensors() for x in operands]
    tensors = [x for group in groups for x in group]
    dtype, device = tensors[0].dtype, tensors[0].device
    mixed = [x for x in tensors if x.dtype is not dtype or x.device is not device]
    if mixed or not dtype.is_floating_point:
        dtype, device = _result_dtype(operands, groups), common_device(tensors)
    wide = (lucid.float64, HOST) if exact else (widened(dtype), device)
    result = function(
        *[converted(x, *wide) if isinstance(x, Tensor) else x._copy(wide, dtype) for x in operands]
    )
    return converted(result, dtype, device) if result.dtype is wide[0] else result


def widened(dtype: lucid.dtype) -> lucid.dtype:
    return dtype if dtype is lucid.float64 else lucid.float32


def _result_dtype(operands: Sequence[Any], groups: Sequence[list[Tensor]]) -> lucid.dtype:
    """Promote as arithmetic does: what has axes outranks what has none."""
    ranks: dict[bool, lucid.dtype] = {}
    for x, group in zip(operands, groups, strict=True):
        if not isinstance(x, Tensor) or x.is_floating_point():
            has_axes = bool(x.ndim if isinstance(x, Tensor) else x.batch_shape or x.event_shape)
            dtype = common_form(group)[0]
            ranks[has_axes] = lucid.promote_types(ranks.get(has_axes, dtype), dtype)
    return ranks[max(ranks)]


def covering(result: Tensor, shape: Size) -> Tensor:
    """Broadcast a result that lacks some of the axes of a batch, into memory of its own."""
    if not shape or result.shape[-len(shape) :] == shape:
        return result
    wanted = broadcast("distribution", result.shape, shape)
    return result if wanted == result.shape else result.expand(wanted).clone()


def _of_values(method: Any, exact: bool) -> Callable[..., Tensor]:
    takes_samples = method.__name__ not in ("icdf", "_quantile")

    def run(self: Any, value: Tensor) -> Tensor:
        if self._rounded_to is not None:
            return method(self, value)
        if takes_samples and self._validate_args:
            is_open = method.__name__ == "cdf" and self.support is constraints.positive
            at_edge = is_open and isinstance(value, Tensor)  # where a share is plainly 0
            self._validate_sample(value.detach().masked_fill(value == 0, 1) if at_edge else value)
        if not isinstance(value, Tensor):
            dtype, device = common_form(self._tensors())
            value = lucid.as_tensor(operand(value), dtype, device)
        return covering(evaluate(method, self, value, exact=exact), self._batch_shape)

    return run


def _of_draws(method: Any, exact: bool) -> Callable[..., Tensor]:
    def run(self: Any, *args: Any, **kwargs: Any) -> Tensor:
        if self._rounded_to is not None:
            return method(self, *args, **kwargs)
        return evaluate(lambda copy: method(copy, *args, **kwargs), self, exact=exact)

    return run


def _of_parameters(method: Any, exact: bool) -> Callable[..., Tensor]:
    is_moment = method.__name__ != "entropy"

    def run(self: Any) -> Tensor:
        if self._rounded_to is not None:
            return method(self)
        shape = self._batch_shape + self._event_shape if is_moment else self._batch_shape
        return covering(evaluate(method, self, exact=exact), shape)

    return run


#: The wrapper for each method that a formula can be.
_WRAPPERS = {
    **dict.fromkeys(["log_prob", "cdf", "icdf", "log_cdf", "log_survival_function"], _of_values),
    "_quantile": _of_values,
    **dict.fromkeys(["sample", "rsample"], _of_draws),
    **dict.fromkeys(["mean", "mode", "variance", "stddev", "entropy"], _of_parameters),
}


def formula(method: _Method) -> _Method:
    """Check a method's value, compute on the device in float32 or wider, and fill the batch."""
    return cast(_Method, functools.wraps(method)(_WRAPPERS[method.__name__](method, False)))


def exact_formula(method: _Method) -> _Method:
    """Do as `formula` does, but compute in float64 on the CPU."""
    return cast(_Method, functools.wraps(method)(_WRAPPERS[method.__name__](method, True)))


def root_of_variance() -> Any:
    """Return a `stddev` that is finite even where the variance overflows its dtype."""

    @exact_formula
    def stddev(self: Any) -> Tensor:
        """The standard deviation of each element."""
        variance = self.variance
        return variance.where(variance != 0, 1).sqrt().where(variance != 0, 0)

    return property(stddev)
