"""Methods that make a tensor like this one, or fill it with random numbers."""

from __future__ import annotations

from typing import Any

from lucid._backend.devices import DeviceLike
from lucid._backend.dtypes import DType, as_dtype
from lucid._backend.generator import Generator
from lucid._backend.types import Number
from lucid._tensor import sampling
from lucid._tensor.arguments import sizes
from lucid._tensor.base import Tensor, TensorBase, wrap
from lucid._tensor.construction import array_from, filled
from lucid._tensor.writes import assign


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
    ) -> Tensor:
        """Return a tensor filled with a number, with this one's dtype and device by default."""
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

    def uniform_(
        self: Tensor, a: float = 0.0, to: float = 1.0, *, generator: Generator | None = None
    ) -> Tensor:
        """Fill with numbers drawn evenly from `[a, to)`."""
        if a > to:
            raise RuntimeError(f"uniform_: the lower bound {a} is above the upper bound {to}")
        drawn = sampling.uniform("uniform_", self.shape, self.dtype, self.device, generator)
        return assign(self, drawn * (to - a) + a, "uniform_")

    def normal_(
        self: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None
    ) -> Tensor:
        """Fill with numbers drawn from a normal distribution."""
        if std < 0:
            raise RuntimeError(f"normal_: std cannot be negative, got {std}")
        drawn = sampling.normal("normal_", self.shape, self.dtype, self.device, generator)
        return assign(self, drawn * std + mean, "normal_")

    def bernoulli_(
        self: Tensor, p: float | Tensor = 0.5, *, generator: Generator | None = None
    ) -> Tensor:
        """Fill with ones that have probability `p`, and zeros."""
        return assign(self, sampling.bernoulli("bernoulli_", self, p, generator), "bernoulli_")
