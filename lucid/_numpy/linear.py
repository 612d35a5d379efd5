"""Products, `numpy.linalg` and `numpy.fft`."""

import functools
from typing import Any

import numpy as np

from lucid import fft, linalg
from lucid._functions.einstein import einsum
from lucid._functions.products import tensordot
from lucid._numpy.base import (
    cast,
    constant,
    floating,
    handles,
    only_if,
    operand,
    operands,
    promoted,
)
from lucid._numpy.moving import broadcast_arrays
from lucid._tensor import Tensor


def _alike(*values: Any) -> list[Tensor]:
    return promoted(*operands(*values))


def _floats(*values: Any) -> list[Tensor]:
    return promoted(*map(floating, operands(*values)))


@handles(np.dot)
def dot(a: Any, b: Any) -> Tensor:
    x, y = _alike(a, b)
    if not (x.ndim and y.ndim):
        return x * y
    if y.ndim <= 2:
        return x @ y
    only_if(x.shape[-1] == y.shape[-2])
    return tensordot(x, y, ([-1], [-2]))


handles(np.inner)(lambda a, b: Tensor.inner(*_alike(a, b)))
handles(np.kron)(lambda a, b: Tensor.kron(*_alike(a, b)))
handles(np.vdot)(lambda a, b: Tensor.vdot(*[x.reshape(-1) for x in _alike(a, b)]))
handles(np.outer)(lambda a, b: Tensor.outer(*[x.reshape(-1) for x in _alike(a, b)]))
handles(np.linalg.outer)(lambda x1, x2: Tensor.outer(*_alike(x1, x2)))
handles(np.linalg.matmul)(lambda x1, x2: Tensor.matmul(*_alike(x1, x2)))
handles(np.linalg.multi_dot)(lambda arrays: linalg.multi_dot(_alike(*arrays)))


@handles(np.tensordot, np.linalg.tensordot)
def contract(a: Any, b: Any, axes: Any = 2) -> Tensor:
    x, y = _alike(a, b)
    return tensordot(x, y, axes)


@handles(np.trace)
def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return np.sum(operand(a).diagonal(offset, axis1, axis2), -1, dtype)


handles(np.linalg.trace)(lambda x, *, offset=0, dtype=None: trace(x, offset, -2, -1, dtype))


@handles(np.cross, np.linalg.cross)
def cross(a: Any, b: Any, *, axis: int | None = None) -> Tensor:
    axis = -1 if axis is None else axis
    x, y = (part.movedim(axis, -1) for part in _alike(a, b))
    only_if(x.shape[-1] == y.shape[-1] == 3)
    return linalg.cross(*broadcast_arrays(x, y)).movedim(-1, axis)


@handles(np.einsum)
def einstein(*args: Any, optimize: Any = False, dtype: Any = None) -> Tensor:
    parts = list(args)
    data = slice(1, None) if isinstance(args[0], str) else slice(0, len(args) // 2 * 2, 2)
    parts[data] = tensors = [cast(x, dtype) for x in _alike(*parts[data])]
    return einsum(*parts).to(tensors[0].dtype)


handles(np.linalg.det)(lambda a: linalg.det(floating(a)))
handles(np.linalg.slogdet)(lambda a: linalg.slogdet(floating(a)))
handles(np.linalg.inv)(lambda a: linalg.inv(floating(a)))
handles(np.linalg.cholesky)(lambda a, *, upper=False: linalg.cholesky(floating(a), upper=upper))
handles(np.linalg.eigh)(lambda a, UPLO="L": linalg.eigh(floating(a), UPLO))
handles(np.linalg.eigvalsh)(lambda a, UPLO="L": linalg.eigvalsh(floating(a), UPLO))
handles(np.linalg.svdvals)(lambda x: linalg.svdvals(floating(x)))
handles(np.linalg.cond)(lambda x, p=None: linalg.cond(floating(x), p))
handles(np.linalg.tensorinv)(lambda a, ind=2: linalg.tensorinv(floating(a), ind))
handles(np.linalg.matrix_power)(lambda a, n: linalg.matrix_power(floating(a) if n < 0 else a, n))


@handles(np.linalg.solve)
def solve(a: Any, b: Any) -> Tensor:
    matrix, side = _floats(a, b)
    if side.ndim > 1:  # always matrices here, even if their shape would also fit vectors
        side = side.reshape((1,) * (matrix.ndim - side.ndim) + side.shape)
    return linalg.solve(matrix, side)


@handles(np.linalg.tensorsolve)
def tensorsolve(a: Any, b: Any, axes: Any = None) -> Tensor:
    matrix, side = _floats(a, b)
    return linalg.tensorsolve(matrix, side, axes)


@handles(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: float | None = None) -> tuple[Any, ...]:
    matrix, side = _floats(a, b)
    only_if(matrix.ndim == 2)
    solution, residuals, rank, values = linalg.lstsq(matrix, side, rcond, driver="gelsd")
    return solution, residuals, np.int32(rank.item()), values


@handles(np.linalg.pinv)
def pinv(a: Tensor, rcond: Any = None, hermitian: bool = False, *, rtol: Any = 1e-15) -> Tensor:
    return linalg.pinv(floating(a), constant(rtol if rcond is None else rcond), hermitian)


@handles(np.linalg.qr)
def qr(a: Tensor, mode: str = "reduced") -> Any:
    only_if(mode in ("reduced", "complete", "r"))
    factors = linalg.qr(floating(a), mode)
    return factors.R if mode == "r" else factors


@handles(np.linalg.svd)
def svd(a: Tensor, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    return linalg.svd(floating(a), full_matrices) if compute_uv else linalg.svdvals(floating(a))


def _all_real(a: Tensor, values: Tensor) -> bool:
    """Tell whether NumPy would give real eigenvalues, which from 2.5 on it never does."""
    narrows = np.lib.NumpyVersion(np.__version__) < "2.5.0"
    return narrows and not a.is_complex() and not values.imag.any()


@handles(np.linalg.eig)
def eig(a: Tensor) -> Any:
    pair = linalg.eig(floating(a))
    return type(pair)(pair[0].real, pair[1].real) if _all_real(a, pair[0]) else pair


@handles(np.linalg.eigvals)
def eigvals(a: Tensor) -> Tensor:
    values = linalg.eigvals(floating(a))
    return values.real if _all_real(a, values) else values


@handles(np.linalg.norm)
def norm(x: Tensor, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Tensor:
    return linalg.norm(floating(x), ord, axis, keepdims)


@handles(np.linalg.vector_norm)
def vector_norm(x: Tensor, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Tensor:
    only_if(axis != ())
    return linalg.vector_norm(floating(x), ord, axis, keepdims)


@handles(np.linalg.matrix_norm)
def matrix_norm(x: Tensor, *, keepdims: bool = False, ord: Any = "fro") -> Tensor:
    return linalg.matrix_norm(floating(x), ord, keepdim=keepdims)


def _along(transform: Any, a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Tensor:
    return transform(floating(operand(a)), n, axis, norm)


def _across(transform: Any, a: Any, s: Any = None, axes: Any = ..., norm: Any = None) -> Tensor:
    return transform(floating(operand(a)), s, norm=norm, **({} if axes is ... else {"dim": axes}))


for _name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
    handles(getattr(np.fft, _name))(functools.partial(_along, getattr(fft, _name)))
for _name in ("fft2", "ifft2", "rfft2", "irfft2", "fftn", "ifftn", "rfftn", "irfftn"):
    handles(getattr(np.fft, _name))(functools.partial(_across, getattr(fft, _name)))
