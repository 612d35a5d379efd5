"""Building a Jacobian from backward passes."""

from collections.abc import Callable, Sequence

import numpy as np

from lucid._functions.joining import stack
from lucid._tensor import Tensor


def by_rows(
    y: Tensor, xs: Sequence[Tensor], gradients: Callable[[Tensor], Sequence[Tensor]]
) -> list[Tensor]:
    """Return the Jacobian of `y` for each of `xs`, given their gradients for any seed."""
    seeds = (np.eye(1, y.numel(), index).reshape(y.shape) for index in range(y.numel()))
    rows = [gradients(y.new_tensor(seed)) for seed in seeds]
    return [
        (stack([row[i] for row in rows]) if rows else x.new_zeros(0)).reshape(y.shape + x.shape)
        for i, x in enumerate(xs)
    ]
