"""Draws from distributions whose parameters differ from element to element."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lucid._tensor.arguments import broadcast
from lucid._tensor.base import Tensor
from lucid._tensor.generator import Generator
from lucid._tensor.promotion import common
from lucid._tensor.sampling import drawn


def _each(
    name: str, sample: Callable[..., Any], generator: Generator | None, *parameters: Tensor
) -> Tensor:
    """Return `sample(stream, *values)` for float64 values, in the form of the first parameter."""
    first = parameters[0]
    if not first.is_floating_point():
        raise RuntimeError(f"{name}: expected floating-point tensors, got {first.dtype}")

    def wide(stream: Any, *values: np.ndarray) -> Any:
        return sample(stream, *[x.astype(np.float64) for x in values])

    return drawn(wide, first.dtype, first.device, generator, *parameters)


def _require(name: str, what: str, values: np.ndarray, met: np.ndarray) -> None:
    if not met.all():
        raise RuntimeError(f"{name}: expected {what}, got {values[~met].flat[0]}")


def binomial(count: Tensor, prob: Tensor, generator: Generator | None = None) -> Tensor:
    """Draw the numbers of successes in `count` trials, each of which has probability `prob`.

    >>> lucid.binomial(lucid.tensor([5.0, 5.0]), lucid.tensor([0.0, 1.0]))
    tensor([0., 5.])
    """

    def sample(stream: Any, n: np.ndarray, p: np.ndarray) -> Any:
        _require(
            "binomial", "whole counts in [0, 2**62]", n, (n >= 0) & (n <= 2**62) & (n % 1 == 0)
        )
        _require("binomial", "probabilities between 0 and 1", p, (p >= 0) & (p <= 1))
        return stream.binomial(n.astype(np.int64), p)

    count, prob = common("binomial", count, prob)
    broadcast("binomial", count.shape, prob.shape)
    return _each("binomial", sample, generator, count, prob)


def standard_gamma(input: Tensor, generator: Generator | None = None) -> Tensor:
    """Draw from the gamma distributions of rate 1 whose shapes are the elements of `input`.

    No gradient reaches `input`. For one, use `rsample` of `lucid.distributions.Gamma`.
    """

    def sample(stream: Any, shapes: np.ndarray) -> Any:
        _require("standard_gamma", "positive shapes", shapes, shapes > 0)
        return stream.standard_gamma(shapes)

    return _each("standard_gamma", sample, generator, input)


def von_mises(input: Tensor, generator: Generator | None = None) -> Tensor:
    """Draw angles about 0, from the von Mises distributions whose concentrations are `input`."""

    def sample(stream: Any, concentrations: np.ndarray) -> Any:
        _require("von_mises", "concentrations from 0 up", concentrations, concentrations >= 0)
        return stream.vonmises(0.0, concentrations)

    return _each("von_mises", sample, generator, input)
