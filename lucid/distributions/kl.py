"""The Kullback-Leibler divergence, in closed form."""

import itertools
from collections.abc import Callable
from typing import Any, TypeVar

from lucid import Tensor
from lucid.distributions._distribution import Distribution

__all__ = ["kl_divergence", "register_kl"]

_Formula = TypeVar("_Formula", bound=Callable[[Any, Any], Tensor])
_KL_REGISTRY: dict[tuple[type, type], Callable[[Any, Any], Tensor]] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[_Formula], _Formula]:
    """Decorate the function `(p, q)` that `kl_divergence` is to use for two classes."""
    for given in (type_p, type_q):
        if not isinstance(given, type):
            raise TypeError(f"register_kl: expected a class of distributions, got {given!r}")

    def register(formula: _Formula) -> _Formula:
        _KL_REGISTRY[type_p, type_q] = formula
        return formula

    return register


def _dispatch_kl(type_p: type, type_q: type) -> Any:
    """Return the formula for the nearest bases, where that of `p` counts first."""
    pairs = itertools.product(type_p.__mro__, type_q.__mro__)
    return next((_KL_REGISTRY[pair] for pair in pairs if pair in _KL_REGISTRY), NotImplemented)


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """Return the mean of `p.log_prob(x) - q.log_prob(x)` over `x` from `p`, for each of the batch.

    It raises `NotImplementedError` for a pair that it has no formula for; `register_kl` adds one.

    >>> from lucid.distributions import Normal, kl_divergence
    >>> kl_divergence(Normal(3.0, 1.0), Normal(0.0, 1.0)).item()
    4.5
    """
    formula = _dispatch_kl(type(p), type(q))
    if formula is NotImplemented:
        raise _no_formula(p, q)
    return formula(p, q)


def _no_formula(p: Distribution, q: Distribution, why: str = "") -> NotImplementedError:
    names = f"{type(p).__name__} and {type(q).__name__}{why}"
    return NotImplementedError(f"kl_divergence: no formula for {names}; add one with register_kl")
