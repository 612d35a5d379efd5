"""Helpers for writing distributions."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import lucid
from lucid import Tensor
from lucid.distributions import _arguments, _maths

__all__ = [
    "broadcast_all", "clamp_probs", "lazy_property", "logits_to_probs", "probs_to_logits",
    "tril_matrix_to_vec", "vec_to_tril_matrix",
]  # fmt: skip

euler_constant = _maths.EULER
_sum_rightmost = _maths.sum_last


class lazy_property:
    """A property that is computed at its first read, even under `no_grad`, and then kept.

    What it keeps does not follow later changes to a parameter.
    """

    def __init__(self, wrapped: Callable[[Any], Any]) -> None:
        self.wrapped = wrapped
        functools.update_wrapper(self, wrapped)  # type: ignore[arg-type]

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        with lucid.enable_grad():
            value = self.wrapped(instance)
        setattr(instance, self.wrapped.__name__, value)
        return value


def broadcast_all(*values: Tensor | float) -> tuple[Tensor, ...]:
    """Return tensors and numbers as tensors of one shape.

    Numbers take the floating-point dtype, and the device, that the tensors have.
    """
    try:
        given = [_arguments.operand(x) for x in values]
    except TypeError:
        raise ValueError(f"broadcast_all: expected tensors and numbers, got {values}") from None
    form = _arguments.common_form(given)
    tensors = [x if isinstance(x, Tensor) else lucid.as_tensor(x, *form) for x in given]
    shape = _arguments.broadcast("broadcast_all", *[x.shape for x in tensors])
    return tuple(x if x.shape == shape else x.expand(shape) for x in tensors)


def _standard_normal(shape: Sequence[int], dtype: lucid.dtype, device: Any) -> Tensor:
    return lucid.randn(shape, dtype=dtype, device=device)


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    """Return the softmax over the last axis or, if `is_binary`, the sigmoid of each log-odds."""
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def clamp_probs(probs: Tensor) -> Tensor:
    """Limit probabilities to the range from `eps` to `1 - eps`."""
    eps = lucid.finfo(probs.dtype).eps
    return probs.clamp(eps, 1 - eps)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    """Return the logarithms or, if `is_binary`, the log-odds. Those of 0 and 1 are finite."""
    eps = lucid.finfo(probs.dtype).eps
    logs = probs.where(probs != 0, eps).log()
    return logs - (-probs.where(probs != 1, 1 - eps)).log1p() if is_binary else logs


def _triangle(name: str, size: int, diag: int, device: lucid.device) -> Tensor:
    """Return the places of a lower triangle in a flattened square matrix."""
    if not -size <= diag < max(size, 1):
        raise ValueError(f"{name}: a matrix of {size} rows has no diagonal {diag}")
    rows, columns = lucid.tril_indices(size, size, diag, device=device)
    return rows * size + columns


def tril_matrix_to_vec(mat: Tensor, diag: int = 0) -> Tensor:
    """Return, row by row, the elements of each square matrix on and below a diagonal."""
    places = _triangle("tril_matrix_to_vec", mat.shape[-1], diag, mat.device)
    return mat.flatten(-2).index_select(-1, places)


def _side(name: str, count: int, diag: int) -> int:
    """Return the size of the square matrix that has `count` elements up to a diagonal."""
    corner = diag * (diag + 1) if diag > 0 else 0  # the two corners that the matrix cuts off
    legs = (math.isqrt(8 * (count + corner) + 1) - 1) // 2
    if legs * (legs + 1) // 2 == count + corner:
        return legs - diag
    raise ValueError(f"{name}: {count} numbers fill no lower triangle up to diagonal {diag}")


def vec_to_tril_matrix(vec: Tensor, diag: int = 0) -> Tensor:
    """Return the matrices, zero above the diagonal, that `tril_matrix_to_vec` makes `vec` of."""
    size = _side("vec_to_tril_matrix", vec.shape[-1], diag)
    places = _triangle("vec_to_tril_matrix", size, diag, vec.device)
    flat = vec.new_zeros(*vec.shape[:-1], size * size).index_copy(-1, places, vec)
    return flat.unflatten(-1, (size, size))
