"""In-place calls on each element, which need no copy of a large tensor."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from lucid._backend import dtypes
from lucid._backend.types import Shape
from lucid._ops.writes import AssignWhere, Combine
from lucid._tensor.arguments import fits
from lucid._tensor.base import Tensor
from lucid._tensor.construction import constant
from lucid._tensor.overwriting import is_saved
from lucid._tensor.recording import record
from lucid._tensor.writes import assign, is_tracked_write, update

#: Up to this many elements, a whole temporary stays in the cache and is quicker than blocks.
LARGE = 1 << 18
_LEAST_BLOCK, _MOST_BLOCKS = 1 << 15, 64


def _blocks(shape: Shape) -> Iterator[tuple[Any, ...]]:
    """Yield the keys of blocks that cover a shape in C order."""
    block = max(_LEAST_BLOCK, math.prod(shape) // _MOST_BLOCKS)
    axis = next(a for a in range(len(shape)) if math.prod(shape[a + 1 :]) <= block)
    step = block // math.prod(shape[axis + 1 :])
    for outer in np.ndindex(shape[:axis]):
        for start in range(0, shape[axis], step):
            yield (*outer, slice(start, start + step))


def is_in_memory(*operands: Any) -> bool:
    """Tell whether the tensors among some operands are all plain NumPy arrays."""
    return all(type(x._current) is np.ndarray for x in operands if isinstance(x, Tensor))


def _is_apart(x: Any, target: Tensor) -> bool:
    """Tell whether an operand is a plain option, or a tensor in other memory that fits."""
    if not isinstance(x, Tensor):
        return isinstance(x, int | float | complex | str | np.number | None)
    fitting = is_in_memory(x, target) and fits(x._data.shape, target._data.shape)
    return fitting and not np.may_share_memory(x._array, target._array)


def _can_overwrite(target: Tensor, name: str, operands: tuple[Any, ...]) -> bool:
    """Tell whether each element can be overwritten as soon as it has been computed."""
    if type(target._array) is not np.ndarray or is_tracked_write(target, name, *operands):
        return False
    if not all(x is target or _is_apart(x, target) for x in operands):
        return False
    steps = target._alias.steps if target._alias else ()
    return not (any(step._may_overlap for step in steps) or is_saved(target))


def update_each(
    target: Tensor, name: str, method: Callable[..., Tensor], *args: Any, **kwargs: Any
) -> Tensor:
    """`update` for a method that treats each element alone, and raises for none in particular."""
    if target._data.size <= LARGE or not _can_overwrite(target, name, (*args, *kwargs.values())):
        return update(target, name, method, *args, **kwargs)
    order = np.argsort([-abs(stride) for stride in target._array.strides]).tolist()
    whole = target.permute(order)

    def part(x: Any, key: tuple[Any, ...]) -> Any:
        is_spread = isinstance(x, Tensor) and x.ndim
        return x.expand(target.shape).permute(order)[key] if is_spread else x

    for key in _blocks(whole.shape):
        options = {option: part(x, key) for option, x in kwargs.items()}
        update(whole[key], name, method, *[part(x, key) for x in args], **options)
    return target


def fill_where(target: Tensor, name: str, mask: Any, value: Any) -> Tensor:
    """`masked_fill_`, which leaves the other elements alone if nothing is tracked."""
    method = type(target).masked_fill
    is_plain = (
        isinstance(mask, Tensor) and mask.dtype is dtypes.bool and fits(mask.shape, target.shape)
    )
    if not (is_plain and is_in_memory(target, mask, value)) or is_tracked_write(
        target, name, value
    ):
        return update_each(target, name, method, mask, value)
    filling = method(target.new_zeros(()), mask.new_ones(()), value)
    record(AssignWhere(name), target, filling, mask)
    return target


def combine(target: Tensor, name: str, function: str, other: Any, scale: Any = 1) -> bool:
    """Do `target = function(target, scale * other)` in one pass, or return False if it cannot."""
    dtype, is_number = target.dtype, type(other) in (float, int)
    is_plain = is_number or (isinstance(other, Tensor) and other.dtype is dtype)
    if dtype not in (dtypes.float32, dtypes.float64) or type(scale) not in (float, int):
        return False
    if not (
        is_plain and target._data.size > _LEAST_BLOCK and _can_overwrite(target, name, (other,))
    ):
        return False
    if is_number:
        other, scale = constant(other * scale, dtype, target.device), 1
    record(Combine(name, function, scale), target, other)
    return True


def fill_each(target: Tensor, name: str, make: Callable[..., Tensor], *args: Any) -> Tensor:
    """Overwrite a tensor, in C order, with `make(part, *args)` for each part of it."""
    if target._data.size <= LARGE or not _can_overwrite(target, name, args):
        return assign(target, make(target, *args), name)
    for key in _blocks(target.shape):
        parts = [x.expand(target.shape)[key] if isinstance(x, Tensor) else x for x in args]
        assign(target[key], make(target[key], *parts), name)
    return target
