"""Softmax and its relatives."""

import lucid
from lucid._backend.dtypes import DType
from lucid._tensor import Tensor
from lucid._tensor.keywords import numpy_keywords
from lucid._tensor.untracking import warn
from lucid.nn.functional._arguments import checked_axis, require_floating, require_tensor

__all__ = ["gumbel_softmax", "log_softmax", "softmax", "softmin"]


def _dim(name: str, input: Tensor, dim: int | None) -> int:
    require_tensor(name, input)
    if dim is None:
        dim = 0 if input.ndim in (0, 1, 3) else 1
        warn(f"{name}: no dim was given, so dim={dim} is used. Pass dim.")
    return checked_axis(name, input, dim)


@numpy_keywords
def softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DType | None = None
) -> Tensor:
    """Return exp(x) divided by its sum along `dim`, after casting the input to `dtype`.

    >>> F.softmax(lucid.tensor([900.0, 900.0, -float("inf")]), dim=0).tolist()
    [0.5, 0.5, 0.0]
    """
    dim = _dim("softmax", input, dim)
    return input.softmax(dim, dtype)


@numpy_keywords
def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DType | None = None
) -> Tensor:
    """Return the logarithm of `softmax`, which stays finite where `softmax` rounds to 0.

    >>> F.log_softmax(lucid.tensor([0.0, -500.0]), dim=0).tolist()
    [0.0, -500.0]
    """
    dim = _dim("log_softmax", input, dim)
    return input.log_softmax(dim, dtype)


@numpy_keywords
def softmin(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DType | None = None
) -> Tensor:
    """Return `softmax(-input)`."""
    dim = _dim("softmin", input, dim)
    return (-(input if dtype is None else input.to(dtype))).softmax(dim, dtype)


@numpy_keywords
def gumbel_softmax(
    logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1
) -> Tensor:
    """Draw a relaxed one-hot sample along `dim` from the distribution with these `logits`.

    A lower temperature `tau` gives a sharper sample. With `hard` the result is exactly one-hot
    and has the relaxed sample's gradient. `eps` is deprecated and only its default is accepted.
    """
    require_floating("gumbel_softmax", logits, "logits")
    axis = checked_axis("gumbel_softmax", logits, dim)
    if eps != 1e-10:
        raise ValueError(f"gumbel_softmax: eps={eps} would have no effect. Leave it out.")
    if not tau > 0:
        raise ValueError(f"gumbel_softmax: tau must be positive, not {tau}")
    uniform = lucid.rand(logits.shape, dtype=lucid.float32, device=logits.device)
    noise = -(-uniform.clamp(min=2.0**-25).log()).log()
    soft = softmax((logits + noise) / tau, axis).to(logits.dtype)
    if not hard or soft.ndim == 0 or soft.numel() == 0:
        return soft
    classes = lucid.arange(soft.shape[axis], device=soft.device)
    winners = classes.reshape(-1, *[1] * (soft.ndim - axis - 1)) == soft.argmax(axis, keepdim=True)
    return winners.to(soft.dtype) + (soft - soft.detach())
