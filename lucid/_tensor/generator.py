"""The source of random numbers for both devices."""

import operator
import os
from typing import Any, Self

import numpy as np

from lucid._backend.devices import DeviceLike, as_device
from lucid._graph.modes import state
from lucid._tensor.base import Tensor, wrap

__all__ = ["Generator", "default_generator"]

_FIELD_BYTES = 16
_STATE_BYTES = 5 * _FIELD_BYTES


class Generator:
    """A stream of random numbers (PCG64) that can be seeded, saved and restored.

    One generator serves both devices, whichever `device` names.
    """

    _numpy: "np.random.Generator | None"

    def __init__(self, device: DeviceLike = "cpu") -> None:
        self.device = as_device(device)
        self.manual_seed(0)

    @property
    def numpy(self) -> "np.random.Generator":
        """The NumPy generator that draws this stream."""
        state.looked = True
        if self._numpy is None:
            self._numpy = np.random.Generator(np.random.PCG64(self._seed))
        return self._numpy

    def next_seed(self) -> int:
        """Draw 64 bits, to seed a kernel's own counter-based stream."""
        return int(self.numpy.bit_generator.random_raw())

    def manual_seed(self, seed: int) -> Self:
        """Restart the stream from a seed, and return this generator."""
        self._seed = operator.index(seed) % 2**64
        self._numpy = None
        return self

    def seed(self) -> int:
        """Reseed from the operating system, and return the seed."""
        return self.manual_seed(int.from_bytes(os.urandom(8)))._seed

    def initial_seed(self) -> int:
        """Return the seed that the stream started from."""
        return self._seed

    def get_state(self) -> Tensor:
        """Return the position in the stream, as a uint8 tensor."""
        state: Any = self.numpy.bit_generator.state
        inner = state["state"]
        fields = self._seed, inner["state"], inner["inc"], state["has_uint32"], state["uinteger"]
        packed = b"".join(field.to_bytes(_FIELD_BYTES, "little") for field in fields)
        return wrap(np.frombuffer(packed, np.uint8).copy())

    def set_state(self, new_state: Tensor) -> Self:
        """Go back to a position that `get_state` returned."""
        packed = np.asarray(new_state)
        if packed.dtype != np.uint8 or packed.shape != (_STATE_BYTES,):
            raise RuntimeError(
                f"set_state: expected the {_STATE_BYTES} uint8 values that get_state returns, "
                f"got {packed.dtype} of shape {packed.shape}"
            )
        seed, position, increment, has_spare, spare = (
            int.from_bytes(field.tobytes(), "little") for field in packed.reshape(5, -1)
        )
        bits = np.random.PCG64(0)
        bits.state = {
            "bit_generator": "PCG64",
            "state": {"state": position, "inc": increment},
            "has_uint32": has_spare,
            "uinteger": spare,
        }
        self._seed, self._numpy = seed, np.random.Generator(bits)
        return self


default_generator = Generator()
default_generator.seed()
