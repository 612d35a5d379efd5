"""The noise that samples are made of, and the limits that keep them inside their support.

Noise that is made by a formula is float64 on the CPU, so that its tails are not cut short.
"""

import math
from typing import Any

import lucid
from lucid import Size, Tensor
from lucid.distributions import _tails
from lucid.distributions._gamma_maths import sums_of_others
from lucid.distributions._maths import aligned


def normal(shape: Size, like: Tensor) -> Tensor:
    return lucid.randn(shape, dtype=like.dtype, device=like.device)


def uniform(shape: Size) -> Tensor:
    """Draw from `(0, 1)`, without either end."""
    return lucid.rand(shape, dtype=lucid.float64, device="cpu").clamp(min=2.0**-54)


def exponential(shape: Size) -> Tensor:
    return -uniform(shape).log()


def _log_gamma(a: Tensor, shape: Size) -> Tensor:
    """Draw the logarithms of gamma variables, which a small shape would make underflow."""
    a = a.detach()
    return lucid.standard_gamma((a + 1).expand(shape)).log() - exponential(shape) / a


class _Quantile(lucid.autograd.Function):
    """A draw, as the function of its shapes that keeps its place in the distribution fixed.

    `slopes(*shapes, draw, dtype)` gives its derivatives, with the accuracy that `dtype` needs.
    """

    @staticmethod
    def forward(slopes: Any, dtype: lucid.dtype, draw: Tensor, *shapes: Tensor) -> Tensor:
        return draw.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.slopes, ctx.dtype, _, *shapes = inputs
        ctx.save_for_backward(*shapes, output)
        ctx.save_for_forward(*shapes, output)

    @staticmethod
    def vmap(info: Any, in_dims: Any, slopes: Any, dtype: lucid.dtype, *tensors: Tensor) -> Any:
        dims = in_dims[2:]
        moved = [x if d is None else x.movedim(d, 0) for x, d in zip(tensors, dims, strict=True)]
        draw, *shapes = aligned(lucid, moved, [dim is not None for dim in dims])
        return _Quantile.apply(slopes, dtype, lucid.broadcast_tensors(draw, *shapes)[0], *shapes), 0

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor:
        *shapes, draw = ctx.saved_tensors
        pairs = zip(ctx.slopes(*shapes, draw, ctx.dtype), tangents[3:], strict=True)
        return sum((slope * x for slope, x in pairs if x is not None), lucid.zeros_like(draw))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        *shapes, draw = ctx.saved_tensors
        pairs = zip(ctx.slopes(*shapes, draw, ctx.dtype), shapes, strict=True)
        return None, None, None, *[(grad * slope).sum_to_size(x.shape) for slope, x in pairs]


def _implicit(slopes: Any, dtype: lucid.dtype, draw: Tensor, *shapes: Tensor) -> Tensor:
    return _Quantile.apply(slopes, dtype, draw, *shapes) if any(x._varies for x in shapes) else draw


def _gamma_slopes(a: Tensor, logs: Tensor, dtype: lucid.dtype) -> tuple[Tensor]:
    return (_tails.gamma_slope(a, logs, dtype),)


def log_gamma(a: Tensor, shape: Size, dtype: lucid.dtype) -> Tensor:
    """Draw the logarithms of standard gamma variables, with implicit gradients."""
    return _implicit(_gamma_slopes, dtype, _log_gamma(a, shape), a)


def beta_odds(a: Tensor, b: Tensor, shape: Size, dtype: lucid.dtype) -> Tensor:
    """Draw the log-odds of beta variables, with implicit gradients."""
    odds = _log_gamma(a, shape) - _log_gamma(b, shape)
    return _implicit(_tails.beta_slopes, dtype, odds, a, b)


def _dirichlet_slopes(a: Tensor, logits: Tensor, dtype: lucid.dtype) -> tuple[Tensor]:
    """A concentration moves its own share as a beta variable, and the others in proportion."""
    logs = logits.log_softmax(-1)
    odds = logs - sums_of_others(logs.exp()).clamp(min=1e-300).log()
    return (_tails.beta_slopes(a, sums_of_others(a).clamp(min=1e-100), odds, dtype)[0],)


def dirichlet_logits(a: Tensor, shape: Size, dtype: lucid.dtype) -> Tensor:
    """Draw vectors whose softmax has a Dirichlet distribution, with implicit gradients."""
    return _implicit(_dirichlet_slopes, dtype, _log_gamma(a, shape), a)


def poisson(rate: Tensor) -> Tensor:
    """Draw counts. Past 1e12 they are normal for any purpose, and those of 1e12 are stretched."""
    near = rate.clamp(max=1e12)
    counts = lucid.poisson(near)
    return counts.where(rate == near, (rate + (counts - near) * (rate / near).sqrt()).round())


def least(dtype: lucid.dtype) -> float:
    """Return the least positive number that every device keeps in a dtype."""
    info = lucid.finfo(dtype)
    return info.tiny * info.eps if dtype is lucid.float16 else info.tiny


def finite(x: Tensor, dtype: lucid.dtype) -> Tensor:
    """Keep numbers from overflowing when they are rounded to a dtype."""
    return x if x.dtype is dtype else x.clamp(lucid.finfo(dtype).min, lucid.finfo(dtype).max)


def positive(x: Tensor, dtype: lucid.dtype) -> Tensor:
    """Keep numbers finite and above 0 when they are rounded to a dtype."""
    return x.clamp(least(dtype), lucid.finfo(dtype).max)


def positive_exp(x: Tensor, dtype: lucid.dtype) -> Tensor:
    """Return `positive(exp(x))`, whose gradient an overflow does not make NaN."""
    return positive(x.clamp(max=math.log(lucid.finfo(x.dtype).max) - 1e-3).exp(), dtype)


def fraction(x: Tensor, dtype: lucid.dtype) -> Tensor:
    """Keep numbers above 0 and below 1 when they are rounded to a dtype."""
    return x.clamp(least(dtype), 1 - lucid.finfo(dtype).eps / 2)
