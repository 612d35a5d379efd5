"""Normal draws from a PCG64 stream, whose position a kernel sees as six words."""

import math
from typing import Any

import numpy as np

from lucid._backend.twins.dispatch import accelerated
from lucid._backend.types import Shape

#: NumPy draws fewer than this in less time than it takes to hand the position over and back.
_WORTH_A_KERNEL = 1 << 12


def position_of(bits: Any) -> np.ndarray:
    state = bits.state
    place, increment = (divmod(state["state"][name], 2**64) for name in ("state", "inc"))
    return np.array([*place, *increment, state["has_uint32"], state["uinteger"]], np.uint64)


def _move(bits: Any, position: np.ndarray) -> None:
    high, low, high_increment, low_increment, has_spare, spare = position.tolist()
    inner = {"state": high << 64 | low, "inc": high_increment << 64 | low_increment}
    bits.state = {
        "bit_generator": "PCG64",
        "state": inner,
        "has_uint32": has_spare,
        "uinteger": spare,
    }


@accelerated
def float32_normals(position: np.ndarray, count: int) -> np.ndarray:
    """Return the next standard normal draws, and advance `position`."""
    _move(bits := np.random.PCG64(0), position)
    values = np.random.Generator(bits).standard_normal(count, np.float32)
    position[:] = position_of(bits)
    return values


def standard_normal(stream: Any, shape: Shape, dtype: np.dtype) -> np.ndarray:
    """Do `stream.standard_normal(shape, dtype)`."""
    if (count := math.prod(shape)) < _WORTH_A_KERNEL or dtype != np.float32:
        return stream.standard_normal(shape, dtype)
    with (bits := stream.bit_generator).lock:
        values = float32_normals(position := position_of(bits), count)
        _move(bits, position)
    return values.reshape(shape)
