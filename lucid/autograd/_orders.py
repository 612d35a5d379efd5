"""Checking higher derivatives, each as the gradient of the one before."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lucid._graph.modes import enable_grad
from lucid._tensor import Tensor
from lucid.autograd._comparison import Comparison, Mismatch, Settings, pulled
from lucid.autograd._widening import Function, flat, shaped, tensors_in


def derivative(
    function: Function,
    inputs: Sequence[Tensor],
    seeds: Sequence[Tensor] | None = None,
    graph: bool = True,
) -> tuple[Function, list[Tensor]]:
    """Return the function from inputs and seeds to gradients, and a point at which to check it."""
    if seeds is None:
        ys = tensors_in(function(*[x.detach().requires_grad_().clone() for x in inputs]))
        noise = np.random.default_rng(len(inputs)).uniform(-1, 1, flat(ys).size)
        seeds = [seed.to(y) for seed, y in zip(shaped(noise, ys), ys, strict=True)]

    def gradients(*args: Tensor) -> list[Tensor]:
        xs = list(args[: len(inputs)])
        return pulled(tensors_in(function(*[x.clone() for x in xs])), xs, args[len(xs) :], graph)

    return gradients, [*inputs, *seeds]


@dataclass
class Check:
    """The comparisons of some orders of a function's derivatives, at one point."""

    function: Function
    inputs: Sequence[Tensor]
    orders: range
    settings: Settings
    #: The seeds of the first gradient, if they are not random.
    seeds: Sequence[Tensor] | None = None
    #: Whether to try the rules for `create_graph` even if no higher order needs them.
    every_rule: bool = False
    #: Whether round-off has hidden some slope.
    blurred: bool = False

    def comparisons(self) -> Iterator[tuple[int, Comparison]]:
        function, inputs = self.function, self.inputs
        for order in range(1, self.orders.stop):
            if order > 1:
                function, inputs = derivative(function, inputs, self.seeds if order == 2 else None)
            if order in self.orders:
                yield order, Comparison(function, inputs, self.settings)

    @enable_grad()
    def first_mismatch(self) -> Mismatch | None:
        for order, comparison in self.comparisons():
            graphs = (False, True) if self.every_rule or order + 1 in self.orders else (False,)
            found = comparison.first_mismatch(graphs)
            self.blurred |= comparison.blurred
            if found:
                return replace(found, order=order, error=comparison.error)
        return None
