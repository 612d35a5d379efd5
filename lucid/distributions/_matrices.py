"""Covariance matrices, and what distributions that take one in any of three forms share."""

import math
from typing import Any

import lucid
from lucid import Size, Tensor, linalg
from lucid.distributions import constraints
from lucid.distributions._arguments import all_true, broadcast, only_one
from lucid.distributions._attributes import parameter
from lucid.distributions._distribution import Distribution

FORMS = {
    "covariance_matrix": constraints.positive_definite,
    "precision_matrix": constraints.positive_definite,
    "scale_tril": constraints.lower_cholesky,
}
#: From this many rows, comparing a matrix with an earlier one is much cheaper than factoring it.
_LARGE = 128


def diagonal(matrix: Tensor) -> Tensor:
    return matrix.diagonal(0, -2, -1)


def identity(like: Tensor) -> Tensor:
    return lucid.eye(like.shape[-1], dtype=like.dtype, device=like.device)


def half_log_det(factor: Tensor) -> Tensor:
    return diagonal(factor).log().sum(-1)


def whitened(factor: Tensor, columns: Tensor) -> Tensor:
    return linalg.solve_triangular(factor, columns, upper=False)


def _as_columns(function: Any, matrix: Tensor, vectors: Tensor) -> Tensor:
    """Apply `function(matrix, columns)` to vectors, with those that share a matrix side by side."""
    batch = broadcast("a matrix and a vector", matrix.shape[:-2], vectors.shape[:-1])
    shared = len(batch) - (matrix.ndim - 2)
    size, count = vectors.shape[-1], math.prod(batch[:shared])
    columns = vectors.expand(*batch, size).reshape(count, *batch[shared:], size).movedim(0, -1)
    found = function(matrix, columns)
    return found.movedim(-1, 0).reshape(*batch, found.shape[-2])


def product(matrix: Tensor, vectors: Tensor) -> Tensor:
    return _as_columns(lucid.matmul, matrix, vectors)


def mahalanobis(factor: Tensor, vectors: Tensor) -> Tensor:
    """Return the squared length of `inv(factor) @ vector`, for each vector."""
    return _as_columns(whitened, factor, vectors).square().sum(-1)


def factor_of_inverse(precision: Tensor) -> Tensor:
    # Reversing the variables swaps upper and lower factors.
    inverse = linalg.cholesky(precision.flip(-2, -1)).flip(-2, -1).mT
    return whitened(inverse, identity(inverse))


def capacitance_factor(factor: Tensor, diag: Tensor) -> Tensor:
    """Return the Cholesky factor of `I + factor.mT @ inv(diag) @ factor`.

    With it, `factor @ factor.mT + diag` needs no factoring.
    """
    scaled = factor / diag.sqrt().unsqueeze(-1)
    inner = scaled.mT @ scaled
    return linalg.cholesky(inner + identity(inner))


def low_rank_log_det(factor: Tensor, diag: Tensor, capacitance: Tensor) -> Tensor:
    return 2 * half_log_det(capacitance) + diag.log().sum(-1)


def low_rank_squares(factor: Tensor, diag: Tensor, columns: Tensor, capacitance: Tensor) -> Tensor:
    """Return the squared length of each column, as the covariance measures it.

    It is the cost of the best way to share a column between the factor and the diagonal. That
    is a sum of squares, where Woodbury's identity is a difference.
    """
    root = diag.sqrt().unsqueeze(-1)
    scaled, columns = factor / root, columns / root
    shared = (scaled.mT @ columns).cholesky_solve(capacitance)
    return (columns - scaled @ shared).square().sum(-2, True) + shared.square().sum(-2, True)


def low_rank_mahalanobis(
    factor: Tensor, diag: Tensor, vectors: Tensor, capacitance: Tensor
) -> Tensor:
    def squares(capacitance: Tensor, columns: Tensor) -> Tensor:
        return low_rank_squares(factor, diag, columns, capacitance)

    return _as_columns(squares, capacitance, vectors).squeeze(-1)


class Spread(Distribution):
    """A distribution with a covariance, its inverse the precision, or its Cholesky factor."""

    def _keep_spread(
        self, covariance_matrix: Any, precision_matrix: Any, scale_tril: Any, **others: Any
    ) -> Size:
        forms = dict(zip(FORMS, (covariance_matrix, precision_matrix, scale_tril), strict=True))
        self._source = only_one(self, **forms)
        #: A large, untracked matrix that was factored, with its factor. Working copies share it.
        self._factored: list[tuple[Tensor, Tensor]] = []
        batch = self._keep(**others, **forms)
        shape = self._stored()[self._source].shape
        if shape[-1] != shape[-2]:
            raise ValueError(
                f"{type(self).__name__}: {self._source} of shape {shape} is not square"
            )
        return batch

    def _share_factor(self) -> None:
        """Hand the factor to a subclass that keeps it behind a property of its own."""
        if isinstance(type(self)._unbroadcasted_scale_tril, property):
            self._unbroadcasted_scale_tril = vars(Spread)["_unbroadcasted_scale_tril"].__get__(self)

    def __delattr__(self, name: str) -> None:
        if name == "_unbroadcasted_scale_tril" and name not in vars(self):
            self._vacant = frozenset([name])  # a module deletes it to put a buffer in its place
        else:
            super().__delattr__(name)

    @parameter(None)
    def _unbroadcasted_scale_tril(self) -> Tensor:
        matrix = getattr(self, self._source)
        if self._source == "scale_tril":
            return matrix.tril()
        factor = linalg.cholesky if self._source == "covariance_matrix" else factor_of_inverse
        if matrix.shape[-1] < _LARGE or matrix.requires_grad or matrix._varies:
            return factor(matrix)
        for old, found in self._factored:
            is_alike = (old.shape, old.dtype, old.device) == (
                matrix.shape,
                matrix.dtype,
                matrix.device,
            )
            if is_alike and all_true(old == matrix):
                return found
        found = factor(matrix)
        self._factored[:] = [(matrix.clone(), found)]
        return found

    @parameter(2)
    def scale_tril(self) -> Tensor:
        """The lower Cholesky factor of the covariance."""
        return self._unbroadcasted_scale_tril.clone()

    @parameter(2)
    def covariance_matrix(self) -> Tensor:
        """The covariance."""
        factor = self._unbroadcasted_scale_tril
        return factor @ factor.mT

    @parameter(2)
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance."""
        return self._unbroadcasted_scale_tril.cholesky_inverse()
