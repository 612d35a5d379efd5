"""Copies: as they are, in another dtype, or on another device."""

from collections.abc import Callable

import numpy as np

from lucid._backend import dtypes, numpy_xp
from lucid._backend.devices import META
from lucid._backend.gpu import mlx_dtype, mx, to_device, to_host
from lucid._backend.kinds import ON_DEVICE
from lucid._backend.meta import blank, no_values
from lucid._backend.twins.cast import cast
from lucid._backend.types import Array, Namespace
from lucid._graph import Complex, Operation
from lucid._ops.arithmetic import Elementwise, Grads


class Copy(Operation):
    saves, _linear = (), (0,)
    _complex = Complex.OWN
    _outline = Elementwise._outline

    def __batch__(self, xp: Namespace, batched: tuple[bool, ...], x: Array) -> Array:
        return xp.apply(self._fresh(), x)

    def forward(self, xp: Namespace, x: Array) -> Array:
        return xp.copy(x)

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        return (grad,)  # the engine casts it to the input's dtype


class Checked(Copy):
    """A copy of values that `check` has raised no error for. Unlike a read, it can be repeated."""

    def __init__(self, check: Callable[[np.ndarray], None]) -> None:
        self.check = check

    def cpu(self, x: np.ndarray) -> Array:
        self.check(x)
        return numpy_xp.copy(x)


class Cast(Copy):
    """Convert to a dtype. A complex value keeps its real part if the dtype is real."""

    def __init__(self, dtype: dtypes.DType) -> None:
        self.dtype = dtype

    def _drops_imaginary(self, x: Array) -> bool:
        keeps = self.dtype.is_complex or self.dtype is dtypes.bool
        return dtypes.dtype_of(x).is_complex and not keeps

    def cpu(self, x: np.ndarray) -> Array:
        return cast(x.real if self._drops_imaginary(x) else x, self.dtype.numpy)

    def gpu(self, x: Array) -> Array:
        return (mx.real(x) if self._drops_imaginary(x) else x).astype(mlx_dtype(self.dtype))


class Transfer(Operation):
    """Copy from the CPU to the GPU, or back."""

    saves, _linear = (), (0,)
    _complex = Complex.OWN

    def __batch__(self, xp: Namespace, batched: tuple[bool, ...], x: Array) -> Array:
        return xp.apply(self._fresh(), x)

    def forward(self, xp: Namespace, x: Array) -> Array:
        return to_device(x) if xp is numpy_xp else to_host(x)

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        return (xp.apply(Transfer(), grad),)

    def _outline(self, *zeros: Array) -> Array:
        raise no_values("a move to another device")


class ToMeta(Transfer):
    """Leave the values behind."""

    _kind = ON_DEVICE[META]

    def _outline(self, *zeros: Array) -> Array:
        return blank(zeros[0].shape, dtypes.dtype_of(zeros[0]).numpy)

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        raise no_values("a gradient on another device")
