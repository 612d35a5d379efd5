"""Conjugation, and reading bytes as another dtype, as the parts of complex numbers are read."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import as_strided

from lucid._backend import dtypes
from lucid._backend.gpu import mlx_dtype, mx
from lucid._backend.kinds import namespace_of
from lucid._backend.twins.complex_numbers import as_complex, paired_parts
from lucid._backend.types import Array, Namespace
from lucid._graph import Complex, Dtypes
from lucid._ops.arithmetic import Elementwise, Grads
from lucid._ops.strided import extent
from lucid._ops.views import Put, View, replay


class Retype(View):
    """Read the bytes of the last axis as another dtype.

    The gradient is read back the same way, which is right between a complex dtype and its real one.
    """

    _retypes = True

    def __init__(self, old: dtypes.DType, new: dtypes.DType) -> None:
        self.old, self.new = old, new

    def cpu(self, x: np.ndarray) -> Array:
        if x.dtype != self.old.numpy:
            return self._stand_in(x)
        if self.old.itemsize != self.new.itemsize and x.shape[-1] > 1:
            x = x if x.strides[-1] == x.itemsize else np.ascontiguousarray(x)
        return x.view(self.new.numpy)

    def _stand_in(self, x: np.ndarray) -> np.ndarray:
        """Give a stand-in the result's shape and strides, with one value for each location."""
        old, new = self.old.itemsize, self.new.itemsize
        if old == new:
            return x
        shape = (*x.shape[:-1], x.shape[-1] * old // new)
        steps = (*[stride // x.itemsize * old // new for stride in x.strides[:-1]], 1)
        reach = extent(shape, steps)
        memory = np.empty(2 * reach, x.dtype) if x.itemsize == 1 else np.arange(2 * reach)
        return as_strided(memory[reach:], shape, [step * memory.itemsize for step in steps])

    def gpu(self, x: Array) -> Array:
        if x.size and self.new is dtypes.bool:
            return mx.view(x, mx.uint8) != 0
        if x.size:
            return mx.view(x, mlx_dtype(self.new))
        last = [size * self.old.itemsize // self.new.itemsize for size in x.shape[-1:]]
        return mx.zeros((*x.shape[:-1], *last), mlx_dtype(self.new))

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        return (xp.apply(Retype(self.new, self.old), xp.copy(grad)),)

    def put_through(self, steps: Sequence[View], base: Array, value: Array) -> Array:
        """Carry out `Put(steps)`, of which this is one step."""
        xp, at = namespace_of(base), list(steps).index(self)
        retyped = replay(xp, base, steps[: at + 1])
        if dtypes.dtype_of(value) is self.old and not any(s._retypes for s in steps[at + 1 :]):
            value = xp.astype(xp.real(value), retyped.dtype)  # a gradient rule's zero
        written = xp.apply(Put(steps[at + 1 :]), retyped, value)
        return xp.apply(Put(steps[:at]), base, xp.apply(Retype(self.new, self.old), written))


class FromParts(Elementwise):
    """The complex numbers that have these real and imaginary parts."""

    saves, _linear = (), (0, 1)
    _dtypes = Dtypes.AS_GIVEN
    _complex = Complex.OWN

    def cpu(self, real: np.ndarray, imaginary: np.ndarray) -> Array:
        if real.shape != imaginary.shape:
            real, imaginary = np.broadcast_arrays(real, imaginary)
        return as_complex(paired_parts(real, imaginary))

    def gpu(self, real: Array, imaginary: Array) -> Array:
        pairs = mx.stack(mx.broadcast_arrays(real, imaginary), -1)
        return Retype(dtypes.float32, dtypes.complex64).gpu(pairs)[..., 0]

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        return xp.real(grad), xp.imag(grad)


class Conj(Elementwise):
    saves = ()
    _complex = Complex.OWN

    def forward(self, xp: Namespace, x: Array) -> Array:
        return xp.conj(x)

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        return (xp.conj(grad),)
