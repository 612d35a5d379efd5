"""Transforms that are made of others."""

import math
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import lucid
from lucid import Size, Tensor
from lucid.distributions import constraints
from lucid.distributions._maths import sum_last
from lucid.distributions.transforms._base import Transform, joined, require_axes


class ComposeTransform(Transform):
    """Each of `parts` in turn. With `cache_size=1`, every part has a cache.

    >>> from lucid.distributions import AffineTransform, ComposeTransform, ExpTransform
    >>> ComposeTransform([ExpTransform(), AffineTransform(1.0, 2.0)])(lucid.tensor(0.0))
    tensor(3.)
    """

    def __init__(self, parts: Sequence[Transform], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.parts = [part.with_cache(cache_size) for part in parts] if cache_size else parts

    def _rebuilt(self, cache_size: int) -> Transform:
        return ComposeTransform([part.with_cache(cache_size) for part in self.parts], cache_size)

    def _inverted(self) -> Transform:
        inverse = ComposeTransform([part.inv for part in reversed(self.parts)])
        inverse._inv = weakref.ref(self)
        return inverse

    def _ranks(self) -> list[int]:
        """Return how many last axes count as one value, before each part and after the last."""
        ranks, least = [0], 0
        for part in self.parts:
            least = max(least, part.domain.event_dim - ranks[-1])
            ranks.append(ranks[-1] + part.codomain.event_dim - part.domain.event_dim)
        return [least + rank for rank in ranks]

    @constraints.dependent_property(is_discrete=False)
    def domain(self) -> Any:
        return joined(self.parts[0].domain, self._ranks()[0]) if self.parts else constraints.real

    @constraints.dependent_property(is_discrete=False)
    def codomain(self) -> Any:
        if not self.parts:
            return constraints.real
        return joined(self.parts[-1].codomain, self._ranks()[-1])

    @property
    def bijective(self) -> bool:
        return all(part.bijective for part in self.parts)

    @property
    def sign(self) -> Any:
        return math.prod(part.sign for part in self.parts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ComposeTransform) and list(self.parts) == list(other.parts)

    def __call__(self, x: Tensor) -> Tensor:
        for part in self.parts:
            x = part(x)
        return x

    def _inverse(self, y: Tensor) -> Tensor:
        return self.inv(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        terms, last = [], len(self.parts) - 1
        for index, (part, rank) in enumerate(zip(self.parts, self._ranks(), strict=False)):
            result = y if index == last else part(x)
            terms.append(
                sum_last(part.log_abs_det_jacobian(x, result), rank - part.domain.event_dim)
            )
            x = result
        return sum(terms[1:], terms[0]) if terms else lucid.zeros_like(x)

    def forward_shape(self, shape: Sequence[int]) -> Any:
        for part in self.parts:
            shape = part.forward_shape(shape)
        return shape

    def inverse_shape(self, shape: Sequence[int]) -> Any:
        for part in reversed(self.parts):
            shape = part.inverse_shape(shape)
        return shape

    def __repr__(self) -> str:
        return f"{type(self).__name__}({list(self.parts)})"


identity_transform = ComposeTransform([])


class IndependentTransform(Transform):
    """Another transform, whose log-determinant is summed over further last axes."""

    def __init__(
        self, base_transform: Transform, reinterpreted_batch_ndims: int, cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        self.base_transform = base_transform.with_cache(cache_size)
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims

    def _rebuilt(self, cache_size: int) -> Transform:
        return IndependentTransform(self.base_transform, self.reinterpreted_batch_ndims, cache_size)

    @constraints.dependent_property(is_discrete=False)
    def domain(self) -> Any:
        return constraints.independent(self.base_transform.domain, self.reinterpreted_batch_ndims)

    @constraints.dependent_property(is_discrete=False)
    def codomain(self) -> Any:
        return constraints.independent(self.base_transform.codomain, self.reinterpreted_batch_ndims)

    @property
    def bijective(self) -> bool:
        return self.base_transform.bijective

    @property
    def sign(self) -> Any:
        return self.base_transform.sign

    def _call(self, x: Tensor) -> Tensor:
        require_axes(self, x.shape, self.domain.event_dim)
        return self.base_transform(x)

    def _inverse(self, y: Tensor) -> Tensor:
        require_axes(self, y.shape, self.codomain.event_dim)
        return self.base_transform.inv(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        logs = self.base_transform.log_abs_det_jacobian(x, y)
        return sum_last(logs, self.reinterpreted_batch_ndims)

    def forward_shape(self, shape: Sequence[int]) -> Any:
        return self.base_transform.forward_shape(shape)

    def inverse_shape(self, shape: Sequence[int]) -> Any:
        return self.base_transform.inverse_shape(shape)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_transform!r}, {self.reinterpreted_batch_ndims})"


class Piecewise(Transform):
    """One transform for each piece of a tensor along `dim`."""

    transforms: list[Transform]
    dim: int
    #: `cat` or `stack`.
    _join: Any

    def _set_up(self, tseq: Iterable[Transform], dim: int) -> None:
        parts = list(tseq)
        if not (parts and all(isinstance(part, Transform) for part in parts)):
            raise ValueError(f"{type(self).__name__}: expected some transforms, got {parts}")
        self.transforms = [part.with_cache(1) for part in parts] if self._cache_size else parts
        self.dim = dim

    def _pieces(self, x: Tensor, is_result: bool) -> Sequence[Tensor]:
        raise NotImplementedError

    @property
    def bijective(self) -> bool:
        return all(part.bijective for part in self.transforms)

    def _call(self, x: Tensor) -> Tensor:
        pairs = zip(self.transforms, self._pieces(x, False), strict=True)
        return self._join([part(piece) for part, piece in pairs], self.dim)

    def _inverse(self, y: Tensor) -> Tensor:
        pairs = zip(self.transforms, self._pieces(y, True), strict=True)
        return self._join([part.inv(piece) for part, piece in pairs], self.dim)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        triples = zip(self.transforms, self._pieces(x, False), self._pieces(y, True), strict=True)
        logs = [part.log_abs_det_jacobian(a, b) for part, a, b in triples]
        axis, batch = self.dim % x.ndim, x.ndim - self.domain.event_dim
        if axis >= batch:
            return lucid.stack([sum_last(term, term.ndim - batch) for term in logs]).sum(0)
        kept = batch - (self._join is lucid.stack)
        return self._join([sum_last(term, term.ndim - kept) for term in logs], axis)


class CatTransform(Piecewise):
    """One transform for each run of `lengths` along an axis."""

    _join = staticmethod(lucid.cat)

    def __init__(
        self,
        tseq: Iterable[Transform],
        dim: int = 0,
        lengths: Iterable[int] | None = None,
        cache_size: int = 0,
    ) -> None:
        super().__init__(cache_size)
        self._set_up(tseq, dim)
        count = len(self.transforms)
        self.lengths = [1] * count if lengths is None else list(lengths)
        if len(self.lengths) != count:
            raise ValueError(f"CatTransform: got {count} transforms, but lengths {self.lengths}")

    def _rebuilt(self, cache_size: int) -> Transform:
        return CatTransform(self.transforms, self.dim, self.lengths, cache_size)

    @property
    def length(self) -> int:
        """The size of the axis."""
        return sum(self.lengths)

    @property
    def _result_lengths(self) -> list[int]:
        """A transform of vectors may change their length."""
        return [
            part.forward_shape((n,))[-1] if self.dim == -1 and part.domain.event_dim == 1 else n
            for part, n in zip(self.transforms, self.lengths, strict=True)
        ]

    @constraints.dependent_property
    def domain(self) -> Any:
        return constraints.cat([part.domain for part in self.transforms], self.dim, self.lengths)

    @constraints.dependent_property
    def codomain(self) -> Any:
        sets = [part.codomain for part in self.transforms]
        return constraints.cat(sets, self.dim, self._result_lengths)

    def _pieces(self, x: Tensor, is_result: bool) -> Sequence[Tensor]:
        return x.split(self._result_lengths if is_result else self.lengths, self.dim)

    def _resized(self, shape: Sequence[int], growth: int) -> Size:
        return Size((*shape[:-1], shape[-1] + growth) if growth else shape)

    def forward_shape(self, shape: Sequence[int]) -> Size:
        return self._resized(shape, sum(self._result_lengths) - self.length)

    def inverse_shape(self, shape: Sequence[int]) -> Size:
        return self._resized(shape, self.length - sum(self._result_lengths))


class StackTransform(Piecewise):
    """One transform for each slice along an axis."""

    _join = staticmethod(lucid.stack)

    def __init__(self, tseq: Iterable[Transform], dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self._set_up(tseq, dim)

    def _rebuilt(self, cache_size: int) -> Transform:
        return StackTransform(self.transforms, self.dim, cache_size)

    @constraints.dependent_property
    def domain(self) -> Any:
        return constraints.stack([part.domain for part in self.transforms], self.dim)

    @constraints.dependent_property
    def codomain(self) -> Any:
        return constraints.stack([part.codomain for part in self.transforms], self.dim)

    def _pieces(self, x: Tensor, is_result: bool) -> Sequence[Tensor]:
        if x.shape[self.dim] != len(self.transforms):
            raise ValueError(
                f"StackTransform: {len(self.transforms)} transforms do not fit dimension "
                f"{self.dim} of shape {x.shape}"
            )
        return x.unbind(self.dim)
