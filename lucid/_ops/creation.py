"""Operations that make an array out of their options."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.devices import Device
from lucid._backend.dtypes import DType
from lucid._backend.gpu import mx, to_device
from lucid._backend.kinds import MLX, ON_DEVICE, kind_of
from lucid._backend.meta import blank
from lucid._backend.types import Array, Namespace, Shape
from lucid._graph import Operation
from lucid._ops.conversion import Cast


class Creation(Operation):
    """Its result has this dtype and device. Any inputs are untracked, and on the host."""

    def __init__(self, dtype: DType, device: Device) -> None:
        self.dtype, self._kind = dtype, ON_DEVICE[device]

    def gpu(self, *inputs: Any) -> Array:
        return to_device(self.cpu(*inputs))


class Given(Creation):
    """The values of an array, which it may take over if that is `fresh`."""

    _repeats = False

    def __init__(self, values: Array, dtype: DType, device: Device, fresh: bool = False) -> None:
        super().__init__(dtype, device)
        self.values, self.fresh = values, fresh

    def cpu(self) -> Array:
        if self.fresh:
            return self.values.astype(self.dtype.numpy, copy=False)
        return np.asarray(Cast(self.dtype).cpu(self.values), order="C")

    def _outline(self) -> Array:
        return blank(self.values.shape, self.dtype.numpy)

    def gpu(self) -> Array:
        return Cast(self.dtype).gpu(self.values) if kind_of(self.values) is MLX else super().gpu()


class Full(Creation):
    """Copies of one number. An integer that is too large for the dtype wraps."""

    def __init__(self, shape: Shape, value: Any, dtype: DType, device: Device) -> None:
        super().__init__(dtype, device)
        self.shape, self.value = shape, value

    def _element(self) -> np.ndarray:
        if type(self.value) is float and self.dtype.is_floating_point:
            return np.array(self.value, self.dtype.numpy)
        too_long = isinstance(self.value, int) and not -(2**63) <= self.value < 2**64
        return Cast(self.dtype).cpu(np.asarray(self.value + 0.0 if too_long else self.value))

    def cpu(self) -> Array:
        element = self._element()
        return numpy_xp.full(self.shape, element, element.dtype) if self.shape else element

    def _outline(self) -> Array:
        return blank(self.shape, self.dtype.numpy)

    def gpu(self) -> Array:
        element = to_device(self._element())
        return mx.broadcast_to(element, self.shape) if self.shape else element


class Count(Operation):
    """0, 1, 2... as int64, in a shape."""

    def __init__(self, shape: Shape, device: Device) -> None:
        self.shape, self._kind = shape, ON_DEVICE[device]

    def forward(self, xp: Namespace) -> Array:
        return xp.reshape(xp.arange(int(np.prod(self.shape))), self.shape)


class Draw(Creation):
    """Random values: `sample(stream, *inputs)`, from a NumPy generator that serves both devices."""

    def __init__(
        self, sample: Callable[..., Any], generator: Any, dtype: DType, device: Device
    ) -> None:
        super().__init__(dtype, device)
        self.sample, self.generator = sample, generator

    def cpu(self, *inputs: np.ndarray) -> Array:
        values = np.asarray(self.sample(self.generator.numpy, *inputs))
        return values.astype(self.dtype.numpy, copy=False)
