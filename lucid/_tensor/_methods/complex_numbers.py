"""The parts of complex tensors."""

from __future__ import annotations

from typing import Any

from lucid._backend import dtypes
from lucid._backend.dtypes import DType
from lucid._ops.complex_numbers import Conj, Retype
from lucid._ops.formulas import Angle
from lucid._tensor import aliasing
from lucid._tensor.base import Tensor, TensorBase
from lucid._tensor.blockwise import is_in_memory
from lucid._tensor.recording import record


def retyped(name: str, x: Tensor, dtype: DType) -> Tensor:
    """Return a view that reads the bytes of the last axis as another dtype."""
    old, new = x.itemsize, dtype.itemsize
    if old != new:
        if not x.ndim or x.shape[-1] * old % new:
            raise RuntimeError(
                f"{name}: the last axis of a {x.dtype} tensor of shape {x.shape} does not hold a "
                f"whole number of {dtype} elements"
            )
        if x.shape[-1] > 1 and x.numel():
            if x.stride(-1) != 1:
                raise RuntimeError(
                    f"{name}: the last axis must have stride 1, got strides {x.stride()}. "
                    "Call .contiguous() first."
                )
            if is_in_memory(x) and x._array.strides[-1] != old:
                aliasing.alias_of(x).storage.lay_out()
    return record(Retype(x.dtype, dtype), x)


def view_as_real(input: Tensor) -> Tensor:
    """Return a view of a complex tensor with a new last axis of real and imaginary parts."""
    if not input.is_complex():
        raise RuntimeError(f"view_as_real: expected a complex tensor, got {input.dtype}")
    return retyped("view_as_real", input.unsqueeze(-1), input.dtype.to_real())


def view_as_complex(input: Tensor) -> Tensor:
    """Return a complex view of a tensor whose last axis holds real and imaginary parts."""
    if input.dtype not in (dtypes.float32, dtypes.float64) or input.shape[-1:] != (2,):
        raise RuntimeError(
            "view_as_complex: expected float32 or float64 with a last axis of size 2, got "
            f"{input.dtype} of shape {input.shape}"
        )
    return retyped("view_as_complex", input, input.dtype.to_complex()).squeeze(-1)


class ComplexNumbersMethods(TensorBase):
    __slots__ = ()

    @property
    def real(self: Tensor) -> Tensor:
        """A view of the real parts."""
        return view_as_real(self)[..., 0] if self.is_complex() else self

    @real.setter
    def real(self: Tensor, value: Any) -> None:
        self.real.copy_(value)

    @property
    def imag(self: Tensor) -> Tensor:
        """A view of the imaginary parts of a complex tensor."""
        if not self.is_complex():
            raise RuntimeError(f"imag: expected a complex tensor, got {self.dtype}")
        return view_as_real(self)[..., 1]

    @imag.setter
    def imag(self: Tensor, value: Any) -> None:
        self.imag.copy_(value)

    def conj(self: Tensor) -> Tensor:
        """Return the complex conjugates, in a new tensor. A real tensor is returned as it is."""
        return record(Conj(), self) if self.is_complex() else self

    conj_physical = conj

    def resolve_conj(self: Tensor) -> Tensor:
        """Return this tensor: Lucid never puts off a conjugation or a negation."""
        return self

    resolve_neg = resolve_conj

    def is_conj(self: Tensor) -> bool:
        """Return False: Lucid never puts off a conjugation or a negation."""
        return False

    is_neg = is_conj

    def angle(self: Tensor) -> Tensor:
        """Return the argument of each element, from `-pi` to `pi`."""
        if self.is_complex():
            return self.imag.atan2(self.real)
        return record(Angle(), self)

    def isreal(self: Tensor) -> Tensor:
        """Tell which elements have no imaginary part."""
        return self.imag == 0 if self.is_complex() else self.new_ones(self.shape, dtype=dtypes.bool)

    def adjoint(self: Tensor) -> Tensor:
        """Return the conjugate transpose of each matrix."""
        return self.mT.conj()

    mH = property(adjoint)

    @property
    def H(self: Tensor) -> Tensor:
        """The conjugate transpose of a matrix."""
        if self.ndim not in (0, 2):
            raise RuntimeError(f"H: expected a matrix, got shape {self.shape}; use .mH for stacks")
        return self.mH
