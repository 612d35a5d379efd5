"""Random tensors, and the state of the stream that they are drawn from."""

from typing import Any

from lucid._backend import dtypes
from lucid._backend.devices import DeviceLike
from lucid._backend.dtypes import DType, as_dtype, get_default_dtype
from lucid._backend.generator import Generator, default_generator
from lucid._tensor import Tensor, sampling
from lucid._tensor.arguments import sizes

__all__ = [
    "Generator", "bernoulli", "default_generator", "get_rng_state", "initial_seed", "manual_seed",
    "rand", "rand_like", "randint", "randn", "randn_like", "randperm", "seed", "set_rng_state",
]  # fmt: skip


def manual_seed(seed: int) -> Generator:
    """Seed the default generator, which serves both devices."""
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
    pin_memory: bool = False,
) -> Tensor:
    dtype = as_dtype(dtype or get_default_dtype())
    made = draw(name, sizes(shape or (size,), name), dtype, device, generator)
    return made.requires_grad_(requires_grad)


def rand(*shape: Any, **options: Any) -> Tensor:
    """Draw evenly from `[0, 1)`. Options: `generator`, `dtype`, `device`, `requires_grad`."""
    return _drawn("rand", sampling.uniform, shape, **options)


def randn(*shape: Any, **options: Any) -> Tensor:
    """Draw from the standard normal distribution, with the options of `rand`."""
    return _drawn("randn", sampling.normal, shape, **options)


def _like(input: Tensor, options: dict[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in options.items() if value is not None}
    return {"dtype": input.dtype, "device": input.device, **given}


def rand_like(input: Tensor, **options: Any) -> Tensor:
    """Return `rand` with the shape, dtype and device of `input`."""
    return rand(input.shape, **_like(input, options))


def randn_like(input: Tensor, **options: Any) -> Tensor:
    """Return `randn` with the shape, dtype and device of `input`."""
    return randn(input.shape, **_like(input, options))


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
    if low >= high:
        raise RuntimeError(f"randint: low must be less than high, got {low} and {high}")
    values = sampling.stream(generator).integers(int(low), int(high), sizes((size,), "randint"))
    made = sampling.placed(values, as_dtype(dtype or dtypes.int64), device)
    return made.requires_grad_(requires_grad)


def randperm(
    n: int,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
) -> Tensor:
    """Return the integers from 0 to `n - 1` in a random order."""
    order = sampling.stream(generator).permutation(*sizes((n,), "randperm"))
    return sampling.placed(order, as_dtype(dtype or dtypes.int64), device)


def bernoulli(input: Tensor, *, generator: Generator | None = None) -> Tensor:
    """Draw ones with the probabilities in `input`, and zeros."""
    return sampling.bernoulli("bernoulli", input, input, generator).to(input.dtype)
