"""Methods that make a tensor like this one, or fill it with random numbers."""

from __future__ import annotations

import math
from typing import Any

from lucid._backend import dtypes
from lucid._backend.devices import DeviceLike
from lucid._backend.dtypes import DType, as_dtype
from lucid._backend.generator import Generator
from lucid._backend.types import Number
from lucid._tensor import sampling
from lucid._tensor.arguments import sizes
from lucid._tensor.base import Size, Tensor, TensorBase, wrap
from lucid._tensor.construction import array_from, filled
from lucid._tensor.formats import Layout, without_memory_options
from lucid._tensor.writes import assign


def _check_positive(name: str, x: Tensor, parameter: str, value: float) -> None:
    if not x.is_floating_point():
        raise RuntimeError(f"{name}: expected a floating-point tensor, got {x.dtype}")
    if not value > 0:
        raise RuntimeError(f"{name}: {parameter} must be positive, got {value}")


def _overwritten(name: str, x: Tensor, values: Any) -> Tensor:
    return assign(x, sampling.placed(values, x.dtype, x.device), name)


class Filling(TensorBase):
    __slots__ = ()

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
        made = wrap(array_from(data, dtype or self.dtype, device or self.device))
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
        drawn = sampling.uniform("uniform_", self.shape, self.dtype, self.device, generator)
        if self.is_complex():
            return assign(self, drawn * (to - from_) + complex(from_, from_), "uniform_")
        values = drawn * (to - from_) + from_  # which may round up to the excluded bound
        return assign(self, values.masked_fill(values >= to, from_), "uniform_")

    def normal_(
        self: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None
    ) -> Tensor:
        """Fill with numbers drawn from a normal distribution."""
        if not std >= 0:
            raise RuntimeError(f"normal_: std cannot be negative, got {std}")
        drawn = sampling.normal("normal_", self.shape, self.dtype, self.device, generator)
        return assign(self, drawn * std + mean, "normal_")

    def log_normal_(
        self: Tensor, mean: float = 1.0, std: float = 2.0, *, generator: Generator | None = None
    ) -> Tensor:
        """Fill with numbers whose logarithms are drawn from a normal distribution."""
        _check_positive("log_normal_", self, "std", std)
        drawn = sampling.stream(generator).lognormal(mean, std, self.shape)
        return _overwritten("log_normal_", self, drawn)

    def exponential_(
        self: Tensor, lambd: float = 1.0, *, generator: Generator | None = None
    ) -> Tensor:
        """Fill with waiting times for events that come at the rate `lambd`."""
        _check_positive("exponential_", self, "lambd", lambd)
        drawn = sampling.stream(generator).exponential(1 / lambd, self.shape)
        return _overwritten("exponential_", self, drawn)

    def cauchy_(
        self: Tensor, median: float = 0.0, sigma: float = 1.0, *, generator: Generator | None = None
    ) -> Tensor:
        """Fill with numbers drawn from a Cauchy distribution."""
        _check_positive("cauchy_", self, "sigma", sigma)
        drawn = sampling.stream(generator).standard_cauchy(self.shape)
        return _overwritten("cauchy_", self, drawn * sigma + median)

    def geometric_(self: Tensor, p: float, *, generator: Generator | None = None) -> Tensor:
        """Fill with the numbers of trials up to a first success that has probability `p`."""
        if not 0 < p < 1:
            raise RuntimeError(f"geometric_: p must be between 0 and 1, got {p}")
        return _overwritten("geometric_", self, sampling.stream(generator).geometric(p, self.shape))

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
        drawn = sampling.whole("random_", from_ or 0, to, self.shape, self.dtype, generator)
        return _overwritten("random_", self, drawn)

    def bernoulli_(
        self: Tensor, p: float | Tensor = 0.5, *, generator: Generator | None = None
    ) -> Tensor:
        """Fill with ones that have probability `p`, and zeros."""
        return assign(self, sampling.bernoulli("bernoulli_", self, p, generator), "bernoulli_")

    def bernoulli(
        self: Tensor, p: float | None = None, *, generator: Generator | None = None
    ) -> Tensor:
        """Draw ones and zeros. The elements are the probabilities of a one, unless `p` is."""
        drawn = sampling.bernoulli("bernoulli", self, self if p is None else p, generator)
        return drawn.to(self.dtype)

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
        drawn = sampling.choose(self, num_samples, replacement, generator)
        return sampling.placed(drawn, dtypes.int64, self.device)
