"""Building a Jacobian from its products with vectors."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lucid._backend.wrapped import Unbatchable
from lucid._functions.joining import cat, stack
from lucid._graph import BackwardError, Node
from lucid._tensor import Tensor
from lucid._tensor.construction import placed
from lucid.autograd._plan import ancestors
from lucid.autograd._vmap import mapped

#: By default, so many seeds run at once that their gradients hold about this many values.
_MOST_ELEMENTS = 1 << 26


def basis(like: Tensor, start: int, stop: int) -> Tensor:
    """Return a stack of tensors that each hold a single 1, at the places from `start` to `stop`."""
    rows = np.eye(stop - start, like.numel(), start, dtype=bool)
    return placed(rows.reshape(stop - start, *like.shape), like.dtype, like.device)


def seeds_at_once(outputs: Sequence[Tensor]) -> int:
    """Return how many seeds to pass backward together. Hooks expect one gradient at a time."""
    nodes = ancestors([node for y in outputs if (node := y._history)])
    if any(map(_has_hooks, nodes)):
        return 1
    shapes = [n.shape for n in nodes if not (n.shape and isinstance(n.shape[0], tuple))]
    return max(_MOST_ELEMENTS // max(sum(map(math.prod, shapes)), 1), 1)


def _has_hooks(node: Node) -> bool:
    watch = node.watch
    return bool(watch and (watch.hooks or watch.after)) or getattr(node.op, "_calls_hooks", False)


def for_each_seed(
    gradients: Callable[..., Any], seeds: Sequence[Tensor], together: int
) -> list[Any]:
    """Stack the lists `gradients(row)`, for each row of the seeds."""
    if together > 1 and len(seeds[0]) > 1:
        try:
            return list(mapped(gradients, seeds, chunk_size=together))
        except BackwardError as error:  # from a user's rule, which `create_graph` does not loop
            if not isinstance(error.__cause__, Unbatchable):
                raise
    rows = [gradients(row) for row in zip(*seeds, strict=True)]
    return [None if column[0] is None else stack(column) for column in zip(*rows, strict=True)]


def by_rows(
    y: Tensor,
    xs: Sequence[Tensor],
    gradients: Callable[[Tensor], Sequence[Tensor]],
    chunk_size: int | None = None,
) -> list[Tensor]:
    """Return the Jacobian of `y` for each of `xs`, given their gradients for any seed."""
    count = y.numel()
    step = 1 if 1 in (count, chunk_size) else seeds_at_once([y])
    step = chunk_size if chunk_size and step > 1 else step
    chunks = [
        for_each_seed(
            lambda row: gradients(row[0]), [basis(y, start, min(start + step, count))], step
        )
        for start in range(0, count, step)
    ]
    return [
        joined([chunk[i] for chunk in chunks], x).reshape(y.shape + x.shape)
        for i, x in enumerate(xs)
    ]


def joined(chunks: list[Tensor], like: Tensor) -> Tensor:
    return chunks[0] if len(chunks) == 1 else cat(chunks) if chunks else like.new_zeros(0)
