"""The normal distribution over vectors."""

from collections.abc import Sequence

import lucid
from lucid import Tensor, linalg
from lucid.distributions import constraints
from lucid.distributions._arguments import broadcast, common
from lucid.distributions._continuous import LOG_ROOT_TWO_PI
from lucid.distributions._distribution import Distribution, derived, only_one


def half_log_det(factor: Tensor) -> Tensor:
    return factor.diagonal(0, -2, -1).log().sum(-1)


def whitened_squares(factor: Tensor, columns: Tensor) -> Tensor:
    """Return the sum of the squares of `inv(factor) @ columns`, for each matrix."""
    return linalg.solve_triangular(factor, columns, upper=False).square().sum((-2, -1))


def _inverse(factor: Tensor) -> Tensor:
    identity = lucid.eye(factor.shape[-1], dtype=factor.dtype, device=factor.device)
    return linalg.solve_triangular(factor, identity, upper=False)


class MultivariateNormal(Distribution):
    """The normal distribution with mean `loc` of shape `(*, n)`.

    Its spread is one of three matrices `(*, n, n)`: the covariance, its inverse the precision,
    or its lower Cholesky factor `scale_tril`, which is the cheapest.

    >>> normal = lucid.distributions.MultivariateNormal(lucid.zeros(2), 4 * lucid.eye(2))
    >>> normal.stddev.tolist(), normal.log_prob(normal.sample((5,))).shape
    ([2.0, 2.0], lucid.Size([5]))
    """

    has_rsample = True
    arg_constraints = {  # noqa: RUF012
        "loc": constraints.real_vector,
        "covariance_matrix": constraints.positive_definite,
        "precision_matrix": constraints.positive_definite,
        "scale_tril": constraints.lower_cholesky,
    }

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name = "MultivariateNormal"
        kind, matrix = only_one(
            name,
            covariance_matrix=covariance_matrix,
            precision_matrix=precision_matrix,
            scale_tril=scale_tril,
        )
        loc, matrix = common(loc, matrix)
        event = loc.shape[-1:]
        if not event or matrix.shape[-2:] != event + event:
            raise ValueError(
                f"{name}: expected loc (*, n) and {kind} (*, n, n), got {loc.shape} and "
                f"{matrix.shape}"
            )
        batch = broadcast(name, loc.shape[:-1], matrix.shape[:-2])
        self.loc = loc.expand(batch + event)
        super().__init__(batch, event, validate_args)
        if self._validate_args:  # before it is expanded, which would repeat the work
            self._require(kind, matrix, self.arg_constraints[kind])
        setattr(self, kind, self._batched(matrix))
        if kind == "precision_matrix":  # reversing the variables swaps upper and lower factors
            self._factor = _inverse(linalg.cholesky(matrix.flip(-2, -1)).flip(-2, -1).mT)
        else:
            self._factor = matrix.tril() if kind == "scale_tril" else linalg.cholesky(matrix)

    def _batched(self, matrix: Tensor) -> Tensor:
        return matrix.expand(self.batch_shape + self.event_shape + self.event_shape)

    @derived
    def scale_tril(self) -> Tensor:
        """The lower Cholesky factor of the covariance."""
        return self._batched(self._factor)

    @derived
    def covariance_matrix(self) -> Tensor:
        """The covariance."""
        return self._batched(self._factor @ self._factor.mT)

    @derived
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance."""
        return self._batched(self._factor.cholesky_inverse())

    @property
    def support(self) -> constraints.Constraint:
        return constraints.real_vector

    @property
    def mean(self) -> Tensor:
        return self.loc

    mode = mean

    @property
    def variance(self) -> Tensor:
        return self._factor.square().sum(-1).expand(self.loc.shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape, loc = self._extended_shape(sample_shape), self.loc
        noise = lucid.randn(shape, dtype=loc.dtype, device=loc.device)
        return loc + (noise.unsqueeze(-2) @ self._factor.mT).squeeze(-2)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        offsets = (value - self.loc).unsqueeze(-1)
        return -0.5 * whitened_squares(self._factor.to(offsets.dtype), offsets) - self._log_volume()

    def entropy(self) -> Tensor:
        return (self._log_volume() + self.event_shape[0] / 2).expand(self.batch_shape)

    def _log_volume(self) -> Tensor:
        return half_log_det(self._factor) + self.event_shape[0] * LOG_ROOT_TWO_PI
