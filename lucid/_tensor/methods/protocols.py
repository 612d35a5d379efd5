"""The protocols through which NumPy and other array libraries use tensors."""

from __future__ import annotations

from typing import Any

import numpy as np

from lucid._tensor import dlpack
from lucid._tensor.base import Tensor, TensorBase
from lucid._tensor.numpy_dispatch import dispatch

# NumPy turns `array + tensor` into a ufunc call. These methods make it mean `tensor + array`.
_REFLECTED = {
    np.add: "__radd__", np.subtract: "__rsub__", np.multiply: "__rmul__",
    np.divide: "__rtruediv__", np.floor_divide: "__rfloordiv__", np.remainder: "__rmod__",
    np.power: "__rpow__", np.matmul: "__rmatmul__", np.bitwise_and: "__rand__",
    np.bitwise_or: "__ror__", np.bitwise_xor: "__rxor__", np.left_shift: "__rlshift__",
    np.right_shift: "__rrshift__", np.equal: "__eq__", np.not_equal: "__ne__",
    np.less: "__gt__", np.less_equal: "__ge__", np.greater: "__lt__", np.greater_equal: "__le__",
}  # fmt: skip


class Protocols(TensorBase):
    __slots__ = ()

    def __array_ufunc__(self: Tensor, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if method == "__call__" and not kwargs and ufunc in _REFLECTED:
            first = inputs[0]
            if isinstance(first, np.generic):
                return getattr(self, _REFLECTED[ufunc])(first.item())
            if type(first) is np.ndarray:
                if first.dtype is self._data.dtype:  # nothing to promote or to move
                    first = self._wrap(first.copy())
                return getattr(self, _REFLECTED[ufunc])(first)
        for operand in inputs:
            if hasattr(operand, "__array_ufunc__") and not isinstance(operand, Tensor | np.ndarray):
                return NotImplemented
        return dispatch((ufunc, method), inputs, kwargs)

    def __array_function__(
        self: Tensor, func: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        if not all(issubclass(kind, Tensor | np.ndarray) for kind in types):
            return NotImplemented
        return dispatch(func, args, kwargs)

    def __dlpack_device__(self: Tensor) -> tuple[int, int]:
        return dlpack.HOST

    def __dlpack__(self: Tensor, *, copy: bool | None = None, **options: Any) -> Any:
        """Share a CPU tensor's memory with another library. A `"gpu"` tensor gives a host copy."""
        if self.requires_grad:
            raise BufferError(
                "__dlpack__: another library cannot pass a gradient back; export tensor.detach()"
            )
        values = self.numpy()
        backward = min(values.strides, default=0) < 0  # which PyTorch and MLX cannot take
        if copy is False and self.is_gpu:
            raise BufferError("__dlpack__: a 'gpu' tensor is exported as a copy, but copy=False")
        if backward and copy is None:
            values = values.copy()
        return dlpack.export(values, copy=copy, **options)
