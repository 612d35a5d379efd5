"""What the matrix operations share, and matrix helpers for their rules, written with `xp`."""

from typing import Any

import numpy as np

from lucid._backend.dtypes import BY_NATIVE, DType
from lucid._backend.twins.linalg import require_success
from lucid._backend.types import Array, Namespace
from lucid._graph import Complex, Dtypes, HostOperation
from lucid._ops.strided import Triangle


class LinAlgError(RuntimeError, np.linalg.LinAlgError):
    """A matrix is singular or not positive definite, or an iteration did not converge."""


class MatrixOperation(HostOperation):
    """An operation on stacks of matrices. A result that nothing used has None as its gradient."""

    _dtypes = Dtypes.MATCH
    _complex = Complex.OWN
    _zero_fills = _repeats = False
    _per_example, _takes_stacks = (0, 1), True

    def _can_fold(self, *arrays: Array) -> bool:
        return len({x.ndim for x in arrays}) == 1


class Fallible(MatrixOperation):
    """A factorization that leaves LAPACK's `info`. Given its caller's name, it raises instead."""

    problem = "is singular: its pivot {} is zero"

    def __init__(self, caller: str | None = None) -> None:
        self.caller, self._repeats = caller, caller is not None

    def _outline(self, *zeros: Array) -> Array:
        caller, self.caller = self.caller, None  # zeros are singular
        shapes, self.caller = self.cpu(*zeros), caller
        return shapes

    def report(self, info: np.ndarray) -> None:
        if self.caller is None:
            self.info = info
            return
        try:
            require_success(info)
        except ValueError:
            place = tuple(np.argwhere(info)[0].tolist())
            which = f"matrix {list(place)} of the stack" if place else "the matrix"
            problem = self.problem.format(info[place])
            raise LinAlgError(f"{self.caller}: {which} {problem}") from None


class Iterative(MatrixOperation):
    """One of LAPACK's iterations, which may never end on an infinity or a NaN."""

    def __init__(self, caller: str) -> None:
        self.caller = caller

    def iterate(self, a: np.ndarray) -> Any:
        raise NotImplementedError

    def is_finite(self, a: np.ndarray) -> bool:
        return np.count_nonzero(np.isfinite(a)) == a.size

    def cpu(self, a: np.ndarray) -> Any:
        if not self.is_finite(a):
            raise LinAlgError(f"{self.caller}: the matrix has elements that are infinite or NaN")
        try:
            return self.iterate(a)
        except np.linalg.LinAlgError as error:
            raise LinAlgError(f"{self.caller}: {error}") from None


def is_complex(x: Array) -> bool:
    dtype = x.dtype
    return (dtype if isinstance(dtype, DType) else BY_NATIVE[dtype]).is_complex


def conj(xp: Namespace, x: Array) -> Array:
    return xp.conj(x) if is_complex(x) else x


def adjoint(xp: Namespace, a: Array) -> Array:
    return conj(xp, xp.matrix_transpose(a))


def offsets(xp: Namespace, rows: int, columns: int) -> Array:
    """Return the number of the diagonal that each element is on, positive above the main one."""
    return xp.arange(columns) - xp.arange(rows)[:, None]


def tril(xp: Namespace, a: Array, diagonal: int = 0) -> Array:
    return xp.apply(Triangle(False, diagonal), a)


def triu(xp: Namespace, a: Array, diagonal: int = 0) -> Array:
    return xp.apply(Triangle(True, diagonal), a)


def diagonal(xp: Namespace, a: Array) -> Array:
    return xp.sum(xp.where(offsets(xp, *a.shape[-2:]) == 0, a, 0), axis=-1)


def embedded(xp: Namespace, values: Array) -> Array:
    """Return the matrices that have `values` on their diagonals."""
    size = values.shape[-1]
    return xp.where(offsets(xp, size, size) == 0, values[..., None, :], 0)


def hermitian_from_lower(xp: Namespace, a: Array) -> Array:
    below = tril(xp, a, -1)
    return below + adjoint(xp, below) + embedded(xp, xp.real(diagonal(xp, a)))
