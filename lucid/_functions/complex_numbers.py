"""Functions that put complex tensors together, and take them apart."""

from lucid._backend import dtypes
from lucid._functions._from_method import takes_operands
from lucid._functions._out import takes_out
from lucid._functions.broadcasting import broadcast_tensors
from lucid._functions.joining import stack
from lucid._tensor import Tensor
from lucid._tensor.methods.complex_numbers import view_as_complex, view_as_real

__all__ = ["complex", "imag", "polar", "real", "view_as_complex", "view_as_real"]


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
    return view_as_complex(stack(broadcast_tensors(real, imag), -1))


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
