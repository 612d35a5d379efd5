"""Functions that put complex tensors together, and take them apart."""

from lucid._backend import dtypes
from lucid._functions._wrappers import function, takes_operands, takes_out
from lucid._functions.views import broadcast_tensors
from lucid._ops.complex_numbers import FromParts
from lucid._tensor import Tensor
from lucid._tensor._methods.complex_numbers import view_as_complex, view_as_real

__all__ = [
    "adjoint", "angle", "complex", "conj", "conj_physical", "imag", "is_conj", "isreal", "polar",
    "real", "resolve_conj", "resolve_neg", "view_as_complex", "view_as_real",
]  # fmt: skip


adjoint = function(Tensor.adjoint)
isreal = function(Tensor.isreal)
conj = function(Tensor.conj)
conj_physical = function(Tensor.conj_physical)
resolve_conj = function(Tensor.resolve_conj)
resolve_neg = function(Tensor.resolve_neg)
is_conj = function(Tensor.is_conj)
angle = function(Tensor.angle)


def _check_parts(name: str, first: Tensor, second: Tensor) -> None:
    if first.dtype is not second.dtype or first.dtype not in (dtypes.float32, dtypes.float64):
        raise RuntimeError(
            f"{name}: expected two float32 or two float64 tensors, got {first.dtype} and "
            f"{second.dtype}"
        )


@takes_out
def complex(real: Tensor, imag: Tensor) -> Tensor:
    """Return the complex tensor that has these real and imaginary parts."""
    _check_parts("complex", real, imag)
    return FromParts()(
        *((real, imag) if real.shape == imag.shape else broadcast_tensors(real, imag))
    )


@takes_out
def polar(abs: Tensor, angle: Tensor) -> Tensor:
    """Return `abs * exp(1j * angle)`."""
    _check_parts("polar", abs, angle)
    return complex(abs * angle.cos(), abs * angle.sin())


@takes_operands
def real(input: Tensor) -> Tensor:
    """Return a view of the real parts."""
    return input.real


@takes_operands
def imag(input: Tensor) -> Tensor:
    """Return a view of the imaginary parts of a complex tensor."""
    return input.imag
