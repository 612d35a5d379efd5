"""Normal distributions over vectors."""

from collections.abc import Sequence
from typing import Any

from lucid import Tensor, linalg
from lucid.distributions import _matrices, _noise, constraints
from lucid.distributions._attributes import parameter
from lucid.distributions._distribution import Distribution
from lucid.distributions._formulas import formula, root_of_variance
from lucid.distributions._maths import LOG_ROOT_TWO_PI
from lucid.distributions._matrices import FORMS, Spread


class MultivariateNormal(Spread):
    """The normal distribution with mean `loc` of shape `(*, n)`.

    Its spread is one of three matrices `(*, n, n)`: the covariance, its inverse the precision,
    or its lower Cholesky factor `scale_tril`, which is the cheapest.

    >>> normal = lucid.distributions.MultivariateNormal(lucid.zeros(2), 4 * lucid.eye(2))
    >>> normal.stddev.tolist(), normal.log_prob(normal.sample((5,))).shape
    ([2.0, 2.0], lucid.Size([5]))
    """

    has_rsample = True
    arg_constraints = {"loc": constraints.real_vector, **FORMS}
    support = constraints.real_vector
    loc = parameter(1)

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        batch = self._keep_spread(covariance_matrix, precision_matrix, scale_tril, loc=loc)
        stored = self._stored()
        vector, matrix = stored["loc"].shape, stored[self._source].shape
        if vector[-1] != matrix[-1]:
            raise ValueError(
                f"{type(self).__name__}: expected loc (*, n) and {self._source} (*, n, n), got "
                f"{vector} and {matrix}"
            )
        super().__init__(batch, vector[-1:], validate_args)
        self._share_factor()

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_source" not in state and "_factor" in state:  # release 0.1.0 kept derived matrices
            source, *others = [name for name in state if name in FORMS]
            state = {k: v for k, v in state.items() if k not in ("_factor", *others)}
            state |= {"_source": source, "_factored": []}
        vars(self).update(state)

    @property
    def mean(self) -> Tensor:
        return self.loc

    mode = mean

    @property
    @formula
    def variance(self) -> Tensor:
        return self._unbroadcasted_scale_tril.square().sum(-1)

    stddev = root_of_variance()

    @formula
    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = _noise.normal(self._extended_shape(sample_shape), self.loc)
        offsets = _matrices.product(self._unbroadcasted_scale_tril, noise)
        return _noise.finite(self.loc + offsets, self._rounded_to)

    @formula
    def log_prob(self, value: Tensor) -> Tensor:
        factor = self._unbroadcasted_scale_tril
        return -0.5 * _matrices.mahalanobis(factor, value - self.loc) - self._log_volume(factor)

    @formula
    def entropy(self) -> Tensor:
        return self._log_volume(self._unbroadcasted_scale_tril) + self.event_shape[0] / 2

    def _log_volume(self, factor: Tensor) -> Tensor:
        return _matrices.half_log_det(factor) + self.event_shape[0] * LOG_ROOT_TWO_PI


class LowRankMultivariateNormal(Distribution):
    """The normal distribution with covariance `cov_factor @ cov_factor.mT + diag(cov_diag)`.

    `cov_factor` has shape `(*, n, rank)`, and the cost of a density grows only in step with `n`.

    >>> zeros, ones = lucid.zeros(2), lucid.ones(2)
    >>> lucid.distributions.LowRankMultivariateNormal(zeros, ones[:, None], ones).covariance_matrix
    tensor([[2., 1.],
            [1., 2.]])
    """

    has_rsample = True
    arg_constraints = {
        "loc": constraints.real_vector,
        "cov_factor": constraints.independent(constraints.real, 2),
        "cov_diag": constraints.independent(constraints.positive, 1),
    }
    support = constraints.real_vector
    loc, cov_factor, cov_diag = parameter(1), parameter(2), parameter(1)

    def __init__(
        self, loc: Tensor, cov_factor: Tensor, cov_diag: Tensor, validate_args: bool | None = None
    ) -> None:
        batch = self._keep(loc=loc, cov_factor=cov_factor, cov_diag=cov_diag)
        shapes = [self._stored()[name].shape for name in ("loc", "cov_factor", "cov_diag")]
        if not shapes[0][-1] == shapes[1][-2] == shapes[2][-1]:
            raise ValueError(
                f"{type(self).__name__}: expected loc (*, n), cov_factor (*, n, rank) and cov_diag "
                f"(*, n), got {', '.join(map(str, shapes))}"
            )
        super().__init__(batch, shapes[0][-1:], validate_args)

    @parameter(None)
    def _unbroadcasted_cov_factor(self) -> Tensor:
        return self.cov_factor

    @parameter(None)
    def _unbroadcasted_cov_diag(self) -> Tensor:
        return self.cov_diag

    @parameter(None)
    def _capacitance_tril(self) -> Tensor:
        return _matrices.capacitance_factor(self.cov_factor, self.cov_diag)

    @parameter(None)
    def _unbroadcasted_scale_tril(self) -> Tensor:
        root = self.cov_diag.sqrt().unsqueeze(-1)
        inner = (self.cov_factor / root) @ (self.cov_factor / root).mT
        return root * linalg.cholesky(inner + _matrices.identity(inner))

    @parameter(2)
    def scale_tril(self) -> Tensor:
        """The lower Cholesky factor of the covariance."""
        return self._unbroadcasted_scale_tril

    @parameter(2)
    def covariance_matrix(self) -> Tensor:
        """The covariance."""
        return self.cov_factor @ self.cov_factor.mT + self.cov_diag.diag_embed()

    @parameter(2)
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance."""
        relief = self._relief(self._capacitance_tril)
        return self.cov_diag.reciprocal().diag_embed() - relief.mT @ relief

    def _relief(self, capacitance: Tensor) -> Tensor:
        """Return the `R` for which the precision is `diag(1 / cov_diag) - R.mT @ R`."""
        return _matrices.whitened(capacitance, self.cov_factor.mT / self.cov_diag.unsqueeze(-2))

    @property
    def mean(self) -> Tensor:
        return self.loc

    mode = mean

    @property
    @formula
    def variance(self) -> Tensor:
        return self.cov_factor.square().sum(-1) + self.cov_diag

    stddev = root_of_variance()

    @formula
    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape, loc = self._extended_shape(sample_shape), self.loc
        shared = _noise.normal(shape[:-1] + self.cov_factor.shape[-1:], loc)
        own = self.cov_diag.sqrt() * _noise.normal(shape, loc)
        return _noise.finite(
            loc + _matrices.product(self.cov_factor, shared) + own, self._rounded_to
        )

    @formula
    def log_prob(self, value: Tensor) -> Tensor:
        matrices = self.cov_factor, self.cov_diag
        capacitance = _matrices.capacitance_factor(*matrices)
        squares = _matrices.low_rank_mahalanobis(*matrices, value - self.loc, capacitance)
        volume = _matrices.low_rank_log_det(*matrices, capacitance)
        return -0.5 * (squares + volume) - self.event_shape[0] * LOG_ROOT_TWO_PI

    @formula
    def entropy(self) -> Tensor:
        volume = _matrices.low_rank_log_det(self.cov_factor, self.cov_diag, self._capacitance_tril)
        return 0.5 * volume + self.event_shape[0] * (0.5 + LOG_ROOT_TWO_PI)
