"""Functions that fill a tensor in place with initial values. None of them is recorded."""

from __future__ import annotations

import contextvars
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

import lucid
from lucid._tensor import Tensor
from lucid._tensor.sampling import drawn, inner_bounds

if TYPE_CHECKING:
    from lucid._tensor.generator import Generator

__all__ = [
    "calculate_gain",
    "constant_",
    "dirac_",
    "eye_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "sparse_",
    "trunc_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]

_LINEAR = ["linear", *(f"conv{kind}{n}d" for kind in ("", "_transpose") for n in (1, 2, 3))]
_GAINS = dict.fromkeys(_LINEAR, 1.0) | {"sigmoid": 1.0, "tanh": 5 / 3, "relu": 2**0.5, "selu": 0.75}
#: Set by `nn.utils.skip_init`, under which `uniform_` and `normal_` leave their tensor as it is.
_skipping = contextvars.ContextVar("skipping", default=False)


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """Return the factor on the weights' spread that makes up for this nonlinearity.

    `param` is the negative slope of "leaky_relu".
    """
    if nonlinearity == "leaky_relu":
        slope = 0.01 if param is None else param
        if isinstance(slope, bool) or not isinstance(slope, (int, float)):
            raise ValueError(f"calculate_gain: the negative slope must be a number, got {param!r}")
        return math.sqrt(2 / (1 + slope**2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"calculate_gain: unknown nonlinearity {nonlinearity!r}")
    return _GAINS[nonlinearity]


@lucid.no_grad()
def uniform_(
    tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Fill with values drawn uniformly between `a` and `b`."""
    return tensor if _skipping.get() else tensor.uniform_(a, b, generator=generator)


@lucid.no_grad()
def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Fill with values drawn from a normal distribution."""
    return tensor if _skipping.get() else tensor.normal_(mean, std, generator=generator)


@lucid.no_grad()
def constant_(tensor: Tensor, val: float) -> Tensor:
    """Fill with `val`.

    >>> nn.init.constant_(lucid.empty(2), 0.5).tolist()
    [0.5, 0.5]
    """
    return tensor.fill_(val)


def ones_(tensor: Tensor) -> Tensor:
    """Fill with ones."""
    return constant_(tensor, 1)


def zeros_(tensor: Tensor) -> Tensor:
    """Fill with zeros."""
    return constant_(tensor, 0)


@lucid.no_grad()
def _fill(tensor: Tensor, values: np.ndarray) -> Tensor:
    source = lucid.tensor(values.reshape(tensor.shape), dtype=tensor.dtype, device=tensor.device)
    return tensor.copy_(source)


@lucid.no_grad()
def _fill_at_random(
    tensor: Tensor, sample: Callable[[np.random.Generator], np.ndarray], generator: Generator | None
) -> Tensor:
    values = drawn(sample, lucid.float64, "cpu", generator)
    return tensor.copy_(values.reshape(tensor.shape).to(tensor))


def _require_dims(name: str, tensor: Tensor, least: int, most: float = math.inf) -> None:
    if not least <= tensor.ndim <= most:
        wanted = {least: f"{least}", math.inf: f"at least {least}"}.get(most, f"{least} to {most}")
        raise ValueError(f"{name}: expected {wanted} dimensions, got shape {tuple(tensor.shape)}")


def _propose_truncated(rng: np.random.Generator, low: float, high: float, count: int) -> np.ndarray:
    """Draw up to `count` standard normal values within [low, high], by rejection.

    The proposal is chosen so that a fair share is accepted, however narrow or far out the range.
    """
    if high <= 0 and low < 0:
        return -_propose_truncated(rng, -high, -low, count)
    if low <= 0 and high - low > 2:
        x = rng.standard_normal(count)
        return x[(low <= x) & (x <= high)]
    nearest = max(low, 0.0)
    if low > 0 and (high - low) * max(low, 1) > 2:
        rate = (low + math.sqrt(low * low + 4)) / 2
        x = low + rng.exponential(1 / rate, count)
        return x[(x <= high) & (rng.random(count) < np.exp(-((x - rate) ** 2) / 2))]
    x = rng.uniform(low, high, count)
    return x[rng.random(count) < np.exp((nearest - x) * (nearest + x) / 2)]


def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """Fill with values from a normal distribution restricted to [a, b] (not in units of `std`)."""
    if not (0 < std < math.inf and a < b and math.isfinite(mean)):
        raise ValueError(f"trunc_normal_: needs std > 0 and a < b, got {mean=}, {std=}, {a=}, {b=}")
    if tensor.is_meta:
        return tensor
    bounds = inner_bounds(a, b, tensor.dtype, True) if tensor.is_floating_point() else (a, b)
    count = tensor.numel()

    def sample(rng: np.random.Generator) -> np.ndarray:
        values, filled = np.empty(count), 0
        while filled < count:
            more = _propose_truncated(rng, (a - mean) / std, (b - mean) / std, count - filled)
            values[filled : filled + more.size] = more
            filled += more.size
        return np.clip(mean + std * values, *bounds)

    return _fill_at_random(tensor, sample, generator)


def eye_(tensor: Tensor) -> Tensor:
    """Fill a matrix with ones on its diagonal and zeros elsewhere."""
    _require_dims("eye_", tensor, 2, 2)
    if tensor.is_meta:
        return tensor
    return _fill(tensor, np.eye(tensor.shape[0], tensor.shape[1], dtype=np.float32))


def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """Fill a convolution's weight so that it passes on as many channels unchanged as it can."""
    _require_dims("dirac_", tensor, 3, 5)
    outputs, inputs, *kernel = tensor.shape
    if groups < 1 or outputs % groups:
        raise ValueError(f"dirac_: {outputs} output channels cannot form {groups} groups")
    values = np.zeros((groups, outputs // groups, inputs, *kernel), np.float32)
    channels = np.arange(min(outputs // groups, inputs))
    middle = [slice(size // 2, size // 2 + 1) for size in kernel]
    centres = values[tuple([slice(None)] * 3 + middle)]
    centres[:, channels, channels] = 1
    return _fill(tensor, values)


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    _require_dims("initialising by fan-in or fan-out", tensor, 2)
    outputs, inputs, *kernel = tensor.shape
    return inputs * math.prod(kernel), outputs * math.prod(kernel)


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / max(sum(_calculate_fan_in_and_fan_out(tensor)), 1))


def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Fill uniformly, with standard deviation `gain * sqrt(2 / (fan_in + fan_out))`."""
    bound = math.sqrt(3) * _xavier_std(tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Fill normally, with standard deviation `gain * sqrt(2 / (fan_in + fan_out))`."""
    return normal_(tensor, 0.0, _xavier_std(tensor, gain), generator)


def _kaiming_std(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    fans = dict(zip(("fan_in", "fan_out"), _calculate_fan_in_and_fan_out(tensor), strict=True))
    if mode.lower() not in fans:
        raise ValueError(f"kaiming initialisation: mode must be fan_in or fan_out, got {mode!r}")
    return calculate_gain(nonlinearity, a) / math.sqrt(max(fans[mode.lower()], 1))


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Fill uniformly, with standard deviation `calculate_gain(nonlinearity, a) / sqrt(fan)`."""
    bound = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Fill normally, with standard deviation `calculate_gain(nonlinearity, a) / sqrt(fan)`."""
    return normal_(tensor, 0.0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def orthogonal_(tensor: Tensor, gain: float = 1, generator: Generator | None = None) -> Tensor:
    """Fill with `gain` times a random matrix whose rows, or columns if fewer, are orthonormal.

    Dimensions after the first count as one.
    """
    _require_dims("orthogonal_", tensor, 2)
    if tensor.is_meta:
        return tensor
    rows, columns = tensor.shape[0], math.prod(tensor.shape[1:])

    def sample(rng: np.random.Generator) -> np.ndarray:
        q, r = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))
        q *= gain * np.sign(np.diagonal(r))  # the signs make every such matrix equally likely
        return q if rows >= columns else q.T

    return _fill_at_random(tensor, sample, generator)


def sparse_(
    tensor: Tensor, sparsity: float, std: float = 0.01, generator: Generator | None = None
) -> Tensor:
    """Fill a matrix normally, except for a share `sparsity` of zeros in each column."""
    _require_dims("sparse_", tensor, 2, 2)
    if not 0 <= sparsity <= 1:
        raise ValueError(f"sparse_: sparsity must lie between 0 and 1, got {sparsity}")
    if tensor.is_meta:
        return tensor

    def sample(rng: np.random.Generator) -> np.ndarray:
        values = rng.normal(0, std, tensor.shape)
        values[: math.ceil(sparsity * len(values))] = 0
        return rng.permuted(values, axis=0)

    return _fill_at_random(tensor, sample, generator)
