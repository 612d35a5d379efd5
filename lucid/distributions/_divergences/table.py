"""Registering a divergence that is written as a formula, on working copies."""

from collections.abc import Callable
from typing import Any

from lucid import Tensor
from lucid.distributions._arguments import broadcast
from lucid.distributions._formulas import covering, evaluate
from lucid.distributions.kl import register_kl

Formula = Callable[[Any, Any], Tensor]
Classes = type | tuple[type, ...]


def divergence(ps: Classes, qs: Classes, exact: bool = True) -> Callable[[Formula], Formula]:
    """Register a formula for each pair of the classes. If `exact`, it runs in float64."""

    def register(formula: Formula) -> Formula:
        def run(p: Any, q: Any) -> Tensor:
            require_equal("event shapes", p.event_shape, q.event_shape)
            batch = broadcast("kl_divergence", p.batch_shape, q.batch_shape)
            return covering(evaluate(formula, p, q, exact=exact), batch)

        for type_p in ps if isinstance(ps, tuple) else (ps,):
            for type_q in qs if isinstance(qs, tuple) else (qs,):
                register_kl(type_p, type_q)(run)
        return formula

    return register


def require_equal(what: str, first: Any, second: Any) -> None:
    if first != second:
        raise ValueError(f"kl_divergence: the {what} differ: {first} and {second}")
