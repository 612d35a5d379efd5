"""Argument checks that several families of functions share."""

import operator
from collections.abc import Callable

import lucid
from lucid._tensor import Tensor
from lucid._tensor.writes import update

__all__: list[str] = []


def require_tensor(name: str, value: object, role: str = "input") -> None:
    """Raise unless `value`, the argument `role` of the function `name`, is a tensor."""
    if not isinstance(value, Tensor):
        raise TypeError(f"{name}: {role} must be a Tensor, not {type(value).__name__}")


def require_floating(name: str, value: Tensor, role: str = "input") -> None:
    """Raise unless `value` is a tensor of real floating-point numbers."""
    if not (isinstance(value, Tensor) and value.dtype.is_floating_point):
        require_tensor(name, value, role)
        raise RuntimeError(f"{name}: {role} must have a floating-point dtype, not {value.dtype}")


def require_integer(name: str, value: Tensor, role: str = "input") -> None:
    """Raise unless `value` is a tensor of integers."""
    if not (isinstance(value, Tensor) and value.dtype.numpy.kind in "iu"):
        require_tensor(name, value, role)
        raise RuntimeError(
            f"{name}: {role} must have an integer dtype, not {value.dtype}. Call .long() on it."
        )


def as_indices(name: str, value: Tensor, role: str = "input") -> Tensor:
    """Return a tensor of integers as int64."""
    if isinstance(value, Tensor) and value.dtype is lucid.int64:
        return value
    require_integer(name, value, role)
    return value.to(lucid.int64)


def applied(
    name: str, function: Callable[[Tensor], Tensor], input: Tensor, inplace: bool
) -> Tensor:
    """Return `function(input)`, written into `input` if `inplace`."""
    return update(input, name, function) if inplace else function(input)


def checked_axis(name: str, input: Tensor, dim: int) -> int:
    """Return `dim` counted from the front. A 0-d tensor counts as having one axis."""
    rank, dim = max(input.ndim, 1), operator.index(dim)
    if not -rank <= dim < rank:
        raise IndexError(f"{name}: dim {dim} is out of range for shape {input.shape}")
    return dim % rank
