"""Random tensors, and the state of the stream that they are drawn from."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, Unpack

import numpy as np

from lucid._backend import dtypes
from lucid._backend.devices import DeviceLike
from lucid._backend.dtypes import DType, as_dtype, get_default_dtype
from lucid._functions._wrappers import function, makes_tensor, written_to
from lucid._ops.conversion import Checked
from lucid._publishing import publish as _publish
from lucid._tensor import Tensor, sampling
from lucid._tensor.arguments import broadcast, sizes
from lucid._tensor.blockwise import is_in_memory
from lucid._tensor.formats import DrawOptions
from lucid._tensor.generator import Generator, default_generator
from lucid._tensor.overriding import overridable
from lucid._tensor.promotion import common
from lucid._tensor.recording import record
from lucid._tensor.shortcuts import add_function_shortcuts as _add_shortcuts
from lucid._tensor.untracking import fixed
from lucid._tensor.variates import binomial, standard_gamma, von_mises

__all__ = [
    "Generator", "bernoulli", "binomial", "default_generator", "fork_rng", "get_rng_state",
    "initial_seed", "manual_seed", "multinomial", "normal", "poisson", "rand", "rand_like",
    "randint", "randint_like", "randn", "randn_like", "randperm", "seed", "set_rng_state",
    "standard_gamma", "von_mises",
]  # fmt: skip


def manual_seed(seed: int) -> Generator:
    """Seed the default generator, which serves both devices.

    >>> draws = [lucid.rand(2, generator=lucid.manual_seed(7)) for _ in range(2)]
    >>> lucid.equal(*draws)
    True
    """
    return default_generator.manual_seed(seed)


def seed() -> int:
    """Seed the default generator from the operating system, and return the seed."""
    return default_generator.seed()


def initial_seed() -> int:
    """Return the last seed of the default generator."""
    return default_generator.initial_seed()


def get_rng_state() -> Tensor:
    """Return the position of the default generator, as a uint8 tensor."""
    return default_generator.get_state()


def set_rng_state(new_state: Tensor) -> None:
    """Go back to a position that `get_rng_state` returned."""
    default_generator.set_state(new_state)


@contextlib.contextmanager
def fork_rng(devices: Any = None, enabled: bool = True) -> Iterator[None]:
    """Put the default generator back at the end of a `with` block. It serves all `devices`.

    >>> with lucid.random.fork_rng():
    ...     first = lucid.rand(3)
    >>> lucid.equal(first, lucid.rand(3))
    True
    """
    before = get_rng_state()
    try:
        yield
    finally:
        if enabled:
            set_rng_state(before)


def _drawn(
    name: str,
    draw: Any,
    shape: tuple[Any, ...],
    *,
    size: Any = None,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    dtype = as_dtype(dtype or get_default_dtype())
    made = draw(name, sizes(shape or (size,), name), dtype, device, generator)
    return made.requires_grad_(requires_grad)


@makes_tensor
def rand(*shape: Any, **options: Unpack[DrawOptions]) -> Tensor:
    """Draw evenly from `[0, 1)`. Options: `generator`, `dtype`, `device`, `requires_grad`."""
    return _drawn("rand", sampling.uniform, shape, **options)  # type: ignore[misc]


@makes_tensor
def randn(*shape: Any, **options: Unpack[DrawOptions]) -> Tensor:
    """Draw from the standard normal distribution, with the options of `rand`."""
    return _drawn("randn", sampling.normal, shape, **options)  # type: ignore[misc]


def _like(input: Tensor, options: Mapping[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in options.items() if value is not None}
    return {"dtype": input.dtype, "device": input.device, **given}


@overridable
def rand_like(input: Tensor, **options: Unpack[DrawOptions]) -> Tensor:
    """Return `rand` with the shape, dtype and device of `input`."""
    return rand(input.shape, **_like(input, options))


@overridable
def randn_like(input: Tensor, **options: Unpack[DrawOptions]) -> Tensor:
    """Return `randn` with the shape, dtype and device of `input`."""
    return randn(input.shape, **_like(input, options))


@makes_tensor
def randint(
    low: int = 0,
    high: Any = None,
    size: Any = None,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Draw integers evenly from `[low, high)`. Call it as `randint(high, size)` too."""
    if size is None:
        low, high, size = 0, low, high
    elif high is None:
        low, high = 0, low
    dtype = as_dtype(dtype or dtypes.int64)
    values = sampling.whole(
        "randint", low, high, sizes((size,), "randint"), dtype, device, generator
    )
    return values.requires_grad_(requires_grad)


def randint_like(input: Tensor, low: int = 0, high: int | None = None, **options: Any) -> Tensor:
    """Return `randint` with the shape, dtype and device of `input`."""
    return randint(low, high, input.shape, **_like(input, options))


@makes_tensor
def randperm(
    n: int,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return the integers from 0 to `n - 1` in a random order."""
    dtype, (count,) = as_dtype(dtype or dtypes.int64), sizes((n,), "randperm")
    if count - 1 > sampling.whole_range(dtype)[1]:
        raise RuntimeError(f"randperm: {dtype} does not hold every integer below {count}")
    order = sampling.drawn(
        lambda stream: stream.permutation(count), dtype, device, generator, shape=(count,)
    )
    return order.requires_grad_(requires_grad)


def _check_std(values: np.ndarray) -> None:
    if values.dtype.kind == "c":
        raise RuntimeError("normal: not defined for complex tensors; use randn")
    if not sampling.limits_of(values)[0] >= 0:
        raise RuntimeError(f"normal: std cannot be negative, got {values}")


def normal(
    mean: Tensor | float = 0.0,
    std: Tensor | float = 1.0,
    size: Any = None,
    *,
    out: Tensor | None = None,
    **options: Any,
) -> Tensor:
    """Draw from normal distributions: one for each element of `mean` and `std`, or `size` times.

    No gradient reaches `mean` or `std`. For one, write `mean + std * randn_like(mean)`.
    """
    if isinstance(mean, Tensor) or isinstance(std, Tensor):
        if size is not None:
            raise TypeError("normal: size is only for a mean and std that are both numbers")
        mean, std = map(fixed, common("normal", mean, std))
        size, options = broadcast("normal", mean.shape, std.shape), _like(mean, options)
    if not isinstance(std, Tensor):
        _check_std(np.asarray(std))
    elif is_in_memory(std):
        std = record(Checked(_check_std), std)
    else:
        _check_std(std._everything())
    tracked = options.pop("requires_grad", False)
    dtype = as_dtype(options.pop("dtype", None) or get_default_dtype())
    values = randn(size, dtype=sampling.wide(dtype), **options) * std + mean
    return written_to(out, values.to(dtype).requires_grad_(tracked), "normal")


def poisson(input: Tensor, generator: Generator | None = None) -> Tensor:
    """Draw counts of events whose expected numbers are the elements of `input`."""
    dtype = input.dtype
    counts = sampling.in_blocks(lambda s, _, x: s.poisson(x.astype(float)), input.shape, dtype)

    def sample(stream: Any, rates: np.ndarray) -> np.ndarray:
        least, most = sampling.limits_of(rates.real)
        if not (dtype.is_floating_point and least >= 0 and most < 2.0**62):
            raise RuntimeError(f"poisson: expected floating-point rates in [0, 2**62), got {rates}")
        return counts(stream, rates)

    return sampling.drawn(sample, dtype, input.device, generator, input)


bernoulli = function(Tensor.bernoulli)
multinomial = function(Tensor.multinomial)


_add_shortcuts(globals(), ["normal", "poisson", "rand_like", "randint_like", "randn_like"])
_publish(__name__)
