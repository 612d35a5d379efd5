"""Elementwise functions that are not ufuncs, and those that make tensors."""

import functools
from typing import Any

import numpy as np

from lucid._functions.joining import cat
from lucid._numpy.base import (
    WEAK,
    cast,
    constant,
    floating,
    handles,
    only_if,
    operand,
    operands,
    promoted,
)
from lucid._tensor import Tensor

handles(np.shape)(lambda a: tuple(a.shape))
handles(np.ndim)(lambda a: a.ndim)
handles(np.real)(lambda val: val.real)
handles(np.imag)(lambda val: val.imag if val.is_complex() else val.new_zeros(val.shape))
handles(np.sinc)(lambda x: floating(x).sinc())
handles(np.copy)(lambda a, order="K", subok=False: a.clone())


@handles(np.where)
def where(condition: Any, x: Any, y: Any, /) -> Tensor:
    mask = operands(condition, x, y)[0]
    first, second = promoted(*[v if type(v) in WEAK else operand(v, mask.device) for v in (x, y)])
    return operand(first, mask.device).where(mask.bool(), second.to(mask.device))


@handles(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    only_if((a_min is None and a_max is None) or (min is None and max is None))
    limits = {"min": min if a_min is None else a_min, "max": max if a_max is None else a_max}
    limits = {side: limit for side, limit in limits.items() if limit is not None}
    x, *bounds = promoted(a, *limits.values())
    if not x.is_floating_point():  # NumPy orders complex numbers, and limits need not fit integers
        return operand(
            np.clip(constant(a), *map(constant, map(limits.get, ("min", "max")))), x.device
        )
    return x.clamp(**dict(zip(limits, bounds, strict=True))) if limits else x.clone()


@handles(np.round, np.around)
def round_(a: Any, decimals: int = 0) -> Tensor:
    a = operand(a)
    if a.is_floating_point():
        return a.round(decimals=decimals)
    return operand(np.round(constant(a), decimals), a.device)


@handles(np.angle)
def angle(z: Tensor, deg: bool = False) -> Tensor:
    radians = floating(z).angle()
    return radians.rad2deg() if deg else radians


@handles(np.nan_to_num)
def nan_to_num(
    x: Tensor, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Tensor:
    only_if(copy and all(v is None or type(v) in WEAK for v in (nan, posinf, neginf)))
    return x.nan_to_num(nan, posinf, neginf)


@handles(np.astype)
def astype(x: Tensor, dtype: Any, /, *, copy: bool = True) -> Tensor:
    result = cast(x, dtype)
    return x.clone() if copy and result is x else result


@handles(np.full_like)
def full_like(a: Tensor, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Tensor:
    fill = cast(operand(fill_value, a.device), a.dtype if dtype is None else dtype)
    return fill.expand(a.shape if shape is None else shape).clone()


def _filled_like(fill: int, a: Tensor, dtype: Any = None, *, shape: Any = None) -> Tensor:
    return full_like(a, fill, dtype, shape=shape)


handles(np.zeros_like, np.empty_like)(functools.partial(_filled_like, 0))
handles(np.ones_like)(functools.partial(_filled_like, 1))


@handles(np.linspace)
def linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, *, axis: int = 0) -> Any:
    first, last = map(floating, promoted(start, stop))
    shape = np.broadcast_shapes(first.shape, last.shape)
    shares = operand(np.linspace(0, 1, num, endpoint).reshape(-1, *[1] * len(shape)), first.device)
    points = first + shares.to(first.dtype) * (last - first)
    if endpoint and num > 1:
        points = cat([points[:-1], last.expand(1, *shape)])
    return points.movedim(0, axis)


@handles(np.polyval)
def polyval(p: Any, x: Any) -> Tensor:
    coefficients, at = promoted(operand(p), operand(x))
    total = at.new_zeros(at.shape)
    for coefficient in coefficients:
        total = total * at + coefficient
    return total
