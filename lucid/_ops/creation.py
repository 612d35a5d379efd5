"""Operations that make an array out of their options."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lucid._backend import numpy_xp
from lucid._backend.devices import Device
from lucid._backend.dtypes import DType
from lucid._backend.gpu import mx, to_device
from lucid._backend.kinds import MLX, ON_DEVICE, kind_of
from lucid._backend.meta import blank
from lucid._backend.twins.copy import LARGE
from lucid._backend.twins.creation import evenly_spaced
from lucid._backend.twins.dispatch import without_wrapper
from lucid._backend.types import Array, Namespace, Shape
from lucid._graph import Operation
from lucid._ops.conversion import Cast

_evenly_spaced = without_wrapper(evenly_spaced)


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
        self._is_few_zeros = value == 0 and str(value) in ("0", "0.0") and math.prod(shape) < LARGE

    def _element(self) -> np.ndarray:
        is_plain = type(self.value) is float and self.dtype.is_floating_point
        if is_plain or (type(self.value) is not complex and self.value in (0, 1)):
            return np.array(self.value, self.dtype.numpy)
        too_long = isinstance(self.value, int) and not -(2**63) <= self.value < 2**64
        return Cast(self.dtype).cpu(np.asarray(self.value + 0.0 if too_long else self.value))

    def cpu(self) -> Array:
        if self._is_few_zeros:
            return np.zeros(self.shape, self.dtype.numpy)
        element = self._element()
        return numpy_xp.full(self.shape, element, element.dtype) if self.shape else element

    def _outline(self) -> Array:
        return blank(self.shape, self.dtype.numpy)

    def gpu(self) -> Array:
        element = to_device(self._element())
        return mx.broadcast_to(element, self.shape) if self.shape else element


class Progression(Creation):
    """A vector of `count` evenly spaced numbers. `evenly_spaced` says what the `terms` are."""

    def __init__(self, count: int, terms: tuple[Any, ...], dtype: DType, device: Device) -> None:
        super().__init__(dtype, device)
        self.count, self.terms = count, terms

    def cpu(self) -> Array:
        return _evenly_spaced(self.dtype.name, self.count, *self.terms)

    def _outline(self) -> Array:
        return blank((self.count,), self.dtype.numpy)


class Eye(Creation):
    """Ones on the diagonal of a matrix, and zeros elsewhere."""

    def __init__(self, shape: Shape, dtype: DType, device: Device) -> None:
        super().__init__(dtype, device)
        self.shape = shape

    def cpu(self) -> Array:
        out, columns = numpy_xp.full(self.shape, 0, self.dtype.numpy), self.shape[1]
        out.ravel()[: columns * columns : columns + 1] = 1
        return out

    def _outline(self) -> Array:
        return blank(self.shape, self.dtype.numpy)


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
