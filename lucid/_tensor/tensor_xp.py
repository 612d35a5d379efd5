"""The array namespace `xp` for tensors, which rules get under `create_graph`."""

import builtins
from collections.abc import Sequence
from typing import Any

import numpy as np

from lucid._backend import dtypes
from lucid._backend.devices import CPU, GPU, META, Device
from lucid._backend.dtypes import DType
from lucid._backend.kinds import is_array
from lucid._backend.types import Axes, Shape
from lucid._backend.wrapped import Wrapped
from lucid._graph import Operation
from lucid._ops.conversion import Cast
from lucid._ops.joining import Concat, Pad, Stack
from lucid._ops.views import Expand, Permute, Reshape
from lucid._tensor._methods.comparison import where
from lucid._tensor.base import TensorBase, wrap
from lucid._tensor.construction import constant, placed
from lucid._tensor.promotion import cast, same_device
from lucid._tensor.recording import record
from lucid._tensor.tensor import Tensor


def _binary(method: Any, reflected: Any) -> Any:
    """Allow a number as either operand."""
    return staticmethod(lambda a, b: method(a, b) if isinstance(a, Tensor) else reflected(b, a))


class TensorNamespace:
    """The functions of `numpy_xp`, as recorded operations. New tensors go on `device`."""

    bool, float32, int64 = dtypes.bool, dtypes.float32, dtypes.int64

    abs = staticmethod(Tensor.abs)
    conj = staticmethod(Tensor.conj)
    copy = staticmethod(Tensor.clone)
    cos = staticmethod(Tensor.cos)
    cosh = staticmethod(Tensor.cosh)
    erf = staticmethod(Tensor.erf)
    exp = staticmethod(Tensor.exp)
    expm1 = staticmethod(Tensor.expm1)
    floor = staticmethod(Tensor.floor)
    isfinite = staticmethod(Tensor.isfinite)
    isinf = staticmethod(Tensor.isinf)
    isnan = staticmethod(Tensor.isnan)
    log = staticmethod(Tensor.log)
    log1p = staticmethod(Tensor.log1p)
    negative = staticmethod(Tensor.neg)
    rsqrt = staticmethod(Tensor.rsqrt)
    sigmoid = staticmethod(Tensor.sigmoid)
    sin = staticmethod(Tensor.sin)
    sinh = staticmethod(Tensor.sinh)
    sqrt = staticmethod(Tensor.sqrt)
    tan = staticmethod(Tensor.tan)
    tanh = staticmethod(Tensor.tanh)
    clip = staticmethod(Tensor.clamp)
    matmul = staticmethod(Tensor.matmul)
    moveaxis = staticmethod(Tensor.movedim)
    stop_gradient = staticmethod(Tensor.detach)
    where = staticmethod(where)

    add = _binary(Tensor.__add__, Tensor.__radd__)
    subtract = _binary(Tensor.__sub__, Tensor.__rsub__)
    multiply = _binary(Tensor.__mul__, Tensor.__rmul__)
    divide = _binary(Tensor.__truediv__, Tensor.__rtruediv__)
    maximum = _binary(Tensor.maximum, Tensor.maximum)
    minimum = _binary(Tensor.minimum, Tensor.minimum)

    def __init__(self, device: Device) -> None:
        self.device = device

    def apply(self, operation: Operation, *args: Any) -> Any:
        if type(operation) is Reshape:
            return args[0].reshape(operation.shape)
        return record(operation, *args)

    def asarray(self, x: Any, dtype: DType | None = None) -> Tensor:
        if not isinstance(x, Tensor):
            x = wrap(x) if is_array(x) else Tensor(x)
        if isinstance(x._data, Wrapped):
            x = x.to(self.device)
        elif x.device is not self.device:
            x = same_device("asarray", (np.asarray(x), self.zeros(())))[0]
        return x if dtype is None else cast(x, dtype)

    def astype(self, x: Tensor, dtype: DType) -> Tensor:
        return cast(x, dtype)

    def full(self, shape: Shape, fill_value: Any, dtype: DType = dtypes.float32) -> Tensor:
        return constant(fill_value, dtype, self.device, tuple(shape))

    def zeros(self, shape: Shape, dtype: DType = dtypes.float32) -> Tensor:
        return self.full(shape, 0, dtype)

    def ones(self, shape: Shape, dtype: DType = dtypes.float32) -> Tensor:
        return self.full(shape, 1, dtype)

    def zeros_like(self, x: Tensor) -> Tensor:
        return self.full(x.shape, 0, x.dtype)

    def ones_like(self, x: Tensor) -> Tensor:
        return self.full(x.shape, 1, x.dtype)

    def arange(
        self, start: int, stop: int | None = None, step: int = 1, dtype: DType = dtypes.int64
    ) -> Tensor:
        bounds = (0, start) if stop is None else (start, stop)
        return placed(np.arange(*bounds, step), dtype, self.device)

    def sign(self, x: Tensor) -> Tensor:
        return x / x.abs().masked_fill(x == 0, 1) if x.is_complex() else x.sign()

    def real(self, x: Tensor) -> Tensor:
        return record(Cast(x.dtype.to_real()), x) if x.is_complex() else x

    def imag(self, x: Tensor) -> Tensor:
        return self.real(x * -1j) if x.is_complex() else self.zeros_like(x)

    # With no axes, these reduce nothing, where a tensor's own methods would reduce everything.

    def sum(self, x: Tensor, axis: Axes = None, keepdims: builtins.bool = False) -> Tensor:
        return x.sum(axis, keepdims) if axis != () else x.unsqueeze(0).sum(0)

    def mean(self, x: Tensor, axis: Axes = None, keepdims: builtins.bool = False) -> Tensor:
        return x.mean(axis, keepdims) if axis != () else x

    def prod(self, x: Tensor, axis: Axes = None, keepdims: builtins.bool = False) -> Tensor:
        return x.prod(axis, keepdims) if axis != () else x

    def max(self, x: Tensor, axis: Axes = None, keepdims: builtins.bool = False) -> Tensor:
        return x.amax(axis, keepdims) if axis != () else x

    def min(self, x: Tensor, axis: Axes = None, keepdims: builtins.bool = False) -> Tensor:
        return x.amin(axis, keepdims) if axis != () else x

    def any(self, x: Tensor, axis: Axes = None, keepdims: builtins.bool = False) -> Tensor:
        return x.bool().any(axis, keepdims) if axis != () else x.bool()

    def all(self, x: Tensor, axis: Axes = None, keepdims: builtins.bool = False) -> Tensor:
        return x.bool().all(axis, keepdims) if axis != () else x.bool()

    def argmax(self, x: Tensor, axis: int | None = None, keepdims: builtins.bool = False) -> Tensor:
        return x.argmax(axis, keepdims)

    def cumulative_sum(self, x: Tensor, axis: int = 0) -> Tensor:
        return x.cumsum(axis)

    def reshape(self, x: Tensor, shape: Shape) -> Tensor:
        return x if x._data.shape == shape else x.reshape(shape)

    def squeeze(self, x: Tensor, axis: int | Shape) -> Tensor:
        return x.squeeze(axis)

    def expand_dims(self, x: Tensor, axis: int | Shape) -> Tensor:
        return x.reshape(np.expand_dims(np.empty(x.shape, np.uint8), axis).shape)

    def permute_dims(self, x: Tensor, axes: Shape) -> Tensor:
        return record(Permute(tuple(axis % x.ndim for axis in axes)), x)

    def matrix_transpose(self, x: Tensor) -> Tensor:
        return x.transpose(-2, -1)

    def broadcast_to(self, x: Tensor, shape: Shape) -> Tensor:
        return record(Expand(tuple(shape)), x)

    def flip(self, x: Tensor, axis: Axes = None) -> Tensor:
        return x.flip(range(x.ndim) if axis is None else axis)

    def concat(self, arrays: Sequence[Tensor], axis: int = 0) -> Tensor:
        return record(Concat(axis % arrays[0].ndim), *arrays)

    def stack(self, arrays: Sequence[Tensor], axis: int = 0) -> Tensor:
        return record(Stack(axis % (arrays[0].ndim + 1)), *arrays)

    def pad(self, x: Tensor, widths: Sequence[tuple[int, int]], value: float = 0) -> Tensor:
        return record(Pad(tuple(widths), value), x)

    def take(self, x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
        return x[(*[slice(None)] * (axis % x.ndim), indices)]

    def take_along_axis(self, x: Tensor, indices: Tensor, axis: int) -> Tensor:
        key: list[Any] = list(np.ix_(*map(np.arange, x.shape)))
        key[axis] = indices
        return x[tuple(key)]


ON_DEVICE = {device: TensorNamespace(device) for device in (CPU, GPU, META)}
TensorBase._namespaces = ON_DEVICE  # for the modules that this one imports
