"""Methods that make a tensor like this one, or fill it."""

from __future__ import annotations

import functools
import math
from typing import Any

from lucid._backend import dtypes, numpy_xp
from lucid._backend.devices import DeviceLike
from lucid._backend.dtypes import DType, as_dtype
from lucid._backend.types import Number
from lucid._graph.modes import state
from lucid._tensor import levels, sampling, writes
from lucid._tensor._methods.comparison import check_real
from lucid._tensor.arguments import sizes
from lucid._tensor.base import Size, Tensor, TensorBase
from lucid._tensor.blockwise import fill_each
from lucid._tensor.construction import copied, filled
from lucid._tensor.formats import Layout, without_memory_options
from lucid._tensor.generator import Generator
from lucid._tensor.untracking import as_number


def as_values(target: Tensor, value: Any, name: str) -> Tensor:
    """Return a tensor as it is, and a number, list or array in the dtype and device of `target`."""
    if isinstance(value, Tensor):
        return value
    if isinstance(value, int | float | complex):
        return filled(name, (), value, target.dtype, target.device)
    return copied(value, target.dtype, target.device)


def _check_positive(name: str, x: Tensor, parameter: str, value: float) -> None:
    if not x.is_floating_point():
        raise RuntimeError(f"{name}: expected a floating-point tensor, got {x.dtype}")
    if not value > 0:
        raise RuntimeError(f"{name}: {parameter} must be positive, got {value}")


def _overwritten(
    name: str, x: Tensor, generator: Generator | None, sample: Any, low: float = -math.inf
) -> Tensor:
    """Fill a tensor with `sample(stream, shape)`, kept finite and from rounding to below `low`."""
    top = dtypes.finfo(x.dtype).max if x.is_floating_point() else sampling.whole_range(x.dtype)[1]
    bounds = (
        sampling.inner_bounds(low, top, x.dtype, True) if x.is_floating_point() else (None, top)
    )

    def draw(part: Tensor) -> Tensor:
        shape, dtype = part.shape, part.dtype
        kept = sampling.in_blocks(lambda s, n: numpy_xp.clip(sample(s, n), *bounds), shape, dtype)
        return sampling.drawn(kept, dtype, part.device, generator, shape=shape)

    return fill_each(x, name, draw)


class CreationMethods(TensorBase):
    __slots__ = ()

    def copy_(self: Tensor, src: Any, non_blocking: bool = False) -> Tensor:
        """Overwrite the elements with those of `src`, which is broadcast and converted."""
        values = as_values(self, src, "copy_")
        return writes.assign(self, values.to_dense() if values._is_sparse else values, "copy_")

    def fill_(self: Tensor, value: Any) -> Tensor:
        """Overwrite every element with one number."""
        values = as_values(self, value, "fill_")
        if values.ndim:
            raise RuntimeError(f"fill_: expected a number, got a tensor of shape {values.shape}")
        return writes.assign(self, values, "fill_")

    def zero_(self: Tensor) -> Tensor:
        """Overwrite every element with zero."""
        return writes.assign(self, as_values(self, 0, "zero_"), "zero_")

    def new_full(
        self: Tensor,
        size: Any,
        fill_value: Number,
        *,
        dtype: DType | None = None,
        device: DeviceLike | None = None,
        requires_grad: bool = False,
        layout: Layout | None = None,
        pin_memory: bool = False,
    ) -> Tensor:
        """Return a tensor filled with a number, with this one's dtype and device by default."""
        if layout is not None:
            without_memory_options("new_full", {"layout": layout})
        shape, dtype = sizes((size,), "new_full"), as_dtype(dtype or self.dtype)
        made = filled("new_full", shape, fill_value, dtype, device or self.device)
        made = levels.like_all(made, self) if state.levels else made
        return made.requires_grad_() if requires_grad else made

    def new_zeros(self: Tensor, *shape: Any, size: Any = None, **options: Any) -> Tensor:
        """Return zeros, with the options of `new_full`."""
        return self.new_full(sizes(shape or (size,), "new_zeros"), 0, **options)

    def new_ones(self: Tensor, *shape: Any, size: Any = None, **options: Any) -> Tensor:
        """Return ones, with the options of `new_full`."""
        return self.new_full(sizes(shape or (size,), "new_ones"), 1, **options)

    new_empty = new_zeros

    def new_tensor(
        self: Tensor,
        data: Any,
        *,
        dtype: DType | None = None,
        device: DeviceLike | None = None,
        requires_grad: bool = False,
    ) -> Tensor:
        """Copy `data` into a tensor that has this one's dtype and device by default."""
        made = copied(data, dtype or self.dtype, device or self.device)
        return made.requires_grad_(requires_grad)

    def new(self: Tensor, *args: Any, device: DeviceLike | None = None) -> Tensor:
        """Return `new_empty` for integers or a `Size`, and `new_tensor` for other data."""
        if len(args) == 1 and not isinstance(args[0], int | Size):
            return self.new_tensor(args[0], device=device)
        return self.new_empty(*args or (0,), device=device)

    def uniform_(
        self: Tensor, from_: float = 0.0, to: float = 1.0, *, generator: Generator | None = None
    ) -> Tensor:
        """Fill with numbers drawn evenly from `[from_, to)`."""
        if not 0 <= to - from_ < math.inf:
            raise RuntimeError(f"uniform_: cannot draw evenly from {from_} up to {to}")

        def draw(x: Tensor) -> Tensor:
            dtype = sampling.wide(x.dtype)
            drawn = sampling.uniform("uniform_", x.shape, dtype, x.device, generator)
            if x.is_complex():
                return drawn * (to - from_) + from_ * (1 + 1j)
            fits = to - from_ <= dtypes.finfo(dtype).max
            values = drawn * (to - from_) + from_ if fits else drawn * to + (1 - drawn) * from_
            return values.clamp(*sampling.inner_bounds(float(from_), float(to), x.dtype, False))

        return fill_each(self, "uniform_", draw)

    def normal_(
        self: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None
    ) -> Tensor:
        """Fill with numbers drawn from a normal distribution."""
        if not std >= 0:
            raise RuntimeError(f"normal_: std cannot be negative, got {std}")

        def draw(x: Tensor, mean: float, std: float) -> Tensor:
            dtype = sampling.wide(x.dtype)
            return sampling.normal("normal_", x.shape, dtype, x.device, generator) * std + mean

        return fill_each(self, "normal_", draw, mean, std)

    def log_normal_(
        self: Tensor, mean: float = 1.0, std: float = 2.0, *, generator: Generator | None = None
    ) -> Tensor:
        """Fill with numbers whose logarithms are drawn from a normal distribution."""
        _check_positive("log_normal_", self, "std", std)
        mean, std = as_number(mean, "log_normal_"), as_number(std, "log_normal_")
        return _overwritten(
            "log_normal_", self, generator, lambda s, n: s.lognormal(mean, std, n), math.ulp(0)
        )

    def exponential_(
        self: Tensor, lambd: float = 1.0, *, generator: Generator | None = None
    ) -> Tensor:
        """Fill with waiting times for events that come at the rate `lambd`."""
        _check_positive("exponential_", self, "lambd", lambd)
        scale = 1 / as_number(lambd, "exponential_")
        return _overwritten(
            "exponential_", self, generator, lambda s, n: s.exponential(scale, n), math.ulp(0)
        )

    def cauchy_(
        self: Tensor, median: float = 0.0, sigma: float = 1.0, *, generator: Generator | None = None
    ) -> Tensor:
        """Fill with numbers drawn from a Cauchy distribution."""
        _check_positive("cauchy_", self, "sigma", sigma)
        median, sigma = as_number(median, "cauchy_"), as_number(sigma, "cauchy_")
        return _overwritten(
            "cauchy_", self, generator, lambda s, n: s.standard_cauchy(n) * sigma + median
        )

    def geometric_(self: Tensor, p: float, *, generator: Generator | None = None) -> Tensor:
        """Fill with the numbers of trials up to a first success that has probability `p`."""
        if not 0 < p < 1:
            raise RuntimeError(f"geometric_: p must be between 0 and 1, got {p}")
        p = as_number(p, "geometric_")
        return _overwritten("geometric_", self, generator, lambda s, n: s.geometric(p, n))

    def random_(
        self: Tensor,
        from_: int | None = None,
        to: int | None = None,
        *,
        generator: Generator | None = None,
    ) -> Tensor:
        """Fill with integers drawn evenly from `[from_, to)`. One bound alone is `to`.

        With none, they go from 0 up to the greatest that the dtype counts to.
        """
        if to is None:
            from_, to = 0, sampling.whole_range(self.dtype)[1] + 1 if from_ is None else from_

        def draw(x: Tensor) -> Tensor:
            return sampling.whole("random_", from_ or 0, to, x.shape, x.dtype, x.device, generator)

        return fill_each(self, "random_", draw)

    def bernoulli_(
        self: Tensor, p: float | Tensor = 0.5, *, generator: Generator | None = None
    ) -> Tensor:
        """Fill with ones that have probability `p`, and zeros."""
        p = sampling.check_chances("bernoulli_", p, self.shape)
        return fill_each(self, "bernoulli_", lambda x, p: sampling.bernoulli(x, p, generator), p)

    def bernoulli(
        self: Tensor, p: float | None = None, *, generator: Generator | None = None
    ) -> Tensor:
        """Draw ones and zeros. The elements are the probabilities of a one, unless `p` is."""
        check_real("bernoulli", self if p is None else p)
        chances = self if p is None else sampling.check_chances("bernoulli", p, self.shape)
        return sampling.bernoulli(self, chances, generator)

    def multinomial(
        self: Tensor,
        num_samples: int,
        replacement: bool = False,
        *,
        generator: Generator | None = None,
    ) -> Tensor:
        """Draw indices from a vector of weights, or from each row of a matrix of them.

        >>> lucid.tensor([0.0, 3.0, 0.0]).multinomial(2, replacement=True)
        tensor([1, 1])
        """
        if self.ndim not in (1, 2) or not self.shape[-1] or not self.is_floating_point():
            raise RuntimeError(
                "multinomial: expected a floating-point vector or matrix of weights, got "
                f"{self.dtype} of shape {self.shape}"
            )
        sample = functools.partial(sampling.choose, count=num_samples, replace=replacement)
        shape = (*self.shape[:-1], num_samples)
        return sampling.drawn(sample, dtypes.int64, self.device, generator, self, shape=shape)
