"""Normal distributions over vectors."""

from collections.abc import Sequence
from typing import Any

from lucid import Tensor
from lucid.distributions import _matrices, _noise, constraints
from lucid.distributions._attributes import parameter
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
