"""Fourier transforms along one axis. Each is linear, so its rule is another transform."""

import math
from typing import Any

import numpy as np

from lucid._backend.fourier import transform
from lucid._backend.gpu import mx
from lucid._backend.types import Array, Namespace
from lucid._graph import Complex, HostOperation
from lucid._ops.arithmetic import Grads
from lucid._ops.batching import Flags

# MLX's GPU kernels stop somewhere above this length, so longer signals visit the CPU.
_LONGEST_ON_GPU = 1 << 18


class Transform(HostOperation):
    """A transform of signals of `length`, divided by `length ** power`.

    In a half spectrum, the frequencies that stand for their mirror images too count `paired` times.
    """

    saves, _linear = (), (0,)
    _complex = Complex.OWN
    #: The function of `numpy.fft` and `mlx.core.fft`, and whether it divides by the length.
    routine: str
    inverse = False

    def __init__(self, axis: int, length: int, power: float, paired: float = 1.0) -> None:
        self.axis, self.length, self.power, self.paired = axis, length, power, paired

    def __batch__(self, xp: Namespace, batched: Flags, x: Array) -> Array:
        return xp.apply(self._with(axis=self.axis + 1), x)

    def cpu(self, x: np.ndarray) -> Array:
        scale = self.length**-self.power
        return transform(self.routine, x, self.axis, self.length, scale, self.paired)

    def gpu(self, x: Array) -> Array:
        return self._on_gpu(x)

    def _on_gpu(self, x: Array) -> Array:
        if self.length > _LONGEST_ON_GPU or not x.size:
            return super().gpu(x)
        if self.length == 1:  # one sample is its own spectrum
            first = x[(*[slice(None)] * self.axis, slice(1))].astype(mx.complex64)
            return mx.real(first) if self.routine == "irfft" else first
        out = getattr(mx.fft, self.routine)(x, n=self.length, axis=self.axis)
        return (
            out if self.power == self.inverse else out * self.length ** (self.inverse - self.power)
        )

    def _applied(
        self, xp: Namespace, kind: "type[Transform]", x: Array, paired: float = 1.0
    ) -> Any:
        return xp.apply(kind(self.axis, self.length, self.power, paired), x)

    def _paired(self, half: Array) -> Array:
        """Tell which frequencies of a half spectrum stand for their mirror images too."""
        frequencies = mx.arange(self.length // 2 + 1)
        paired = (frequencies != 0) & (2 * frequencies != self.length)
        return mx.reshape(paired, (paired.shape[0], *[1] * (half.ndim - 1 - self.axis)))

    def __flops__(self, x: Array) -> int:
        signals = math.prod(x.shape) // x.shape[self.axis]
        per_element = 2.5 if "r" in self.routine else 5
        return round(per_element * signals * self.length * math.log2(self.length))


class Fft(Transform):
    routine = "fft"

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        return (self._applied(xp, Ifft, grad),)


class Ifft(Transform):
    routine, inverse = "ifft", True

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        return (self._applied(xp, Fft, grad),)


class Rfft(Transform):
    routine = "rfft"

    def gpu(self, x: Array) -> Array:
        half = self._with(paired=1.0)._on_gpu(x)
        return half if self.paired == 1 else mx.where(self._paired(half), half * self.paired, half)

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        return (self._applied(xp, Irfft, grad, self.paired / 2),)


class Irfft(Transform):
    routine, inverse = "irfft", True

    def gpu(self, x: Array) -> Array:
        # A GPU kernel may count on the unpaired frequencies being real.
        return self._with(paired=1.0)._on_gpu(
            mx.where(self._paired(x), x * self.paired, mx.real(x))
        )

    def __grad__(self, xp: Namespace, grad: Array) -> Grads:
        return (self._applied(xp, Rfft, grad, self.paired * 2),)
