"""Distributions over a few outcomes."""

import math
from collections.abc import Sequence

import numpy as np

import lucid
from lucid import Size, Tensor
from lucid.distributions import constraints
from lucid.distributions._arguments import broadcast
from lucid.distributions._distribution import Distribution, derived, only_one, parameters


def weighted(weights: Tensor, logs: Tensor) -> Tensor:
    """Return `weights * logs`, where an impossible outcome of weight 0 adds 0."""
    return weights * logs.where((weights != 0) | logs.isfinite(), 0)


def log_sigmoid(x: Tensor) -> Tensor:
    negative = x < 0  # in place of `abs`, whose corner would spoil the derivatives at 0
    return x.where(negative, 0) - x.where(negative, -x).exp().log1p()


def _floored_log(probs: Tensor) -> Tensor:
    """Return the logarithm, which for a probability of 0 is finite, as in PyTorch."""
    return probs.masked_fill(probs == 0, lucid.finfo(probs.dtype).eps).log()


class _Finite(Distribution):
    """A distribution over the integers from 0, given by either `probs` or `logits`."""

    has_enumerate_support = True
    #: The name of the parameter that was given.
    _source: str

    @property
    def _param(self) -> Tensor:
        return getattr(self, self._source)

    @property
    def param_shape(self) -> Size:
        """The shape of `probs` and of `logits`."""
        return self._param.shape

    def _outcomes(self, count: int, dtype: lucid.dtype, expand: bool) -> Tensor:
        values = lucid.arange(count, device=self._param.device).to(dtype)
        values = values.reshape(count, *[1] * len(self.batch_shape))
        return values.expand(count, *self.batch_shape) if expand else values


class Bernoulli(_Finite):
    """A 1 with probability `probs`, or with log-odds `logits`, and otherwise a 0.

    >>> lucid.distributions.Bernoulli(logits=0.0).variance.item()
    0.25
    """

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}  # noqa: RUF012

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._source, given = only_one("Bernoulli", probs=probs, logits=logits)
        setattr(self, self._source, *parameters("Bernoulli", given))
        super().__init__(self.param_shape, (), validate_args)

    @derived
    def probs(self) -> Tensor:
        """The probability of a 1."""
        return self.logits.sigmoid()

    @derived
    def logits(self) -> Tensor:
        """The log-odds of a 1."""
        of_zero, of_one = self._logs()
        return of_one - of_zero

    def _logs(self) -> tuple[Tensor, Tensor]:
        """Return the log-probabilities of a 0 and of a 1."""
        if self._source == "logits":
            return log_sigmoid(-self.logits), log_sigmoid(self.logits)
        probs = self.probs
        almost = 1 - lucid.finfo(probs.dtype).eps
        return (-probs.masked_fill(probs == 1, almost)).log1p(), _floored_log(probs)

    @property
    def support(self) -> constraints.Constraint:
        return constraints.boolean

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return (self.probs > 0.5).to(self.probs.dtype).masked_fill(self.probs == 0.5, math.nan)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        probs = self.probs.detach().expand(self._extended_shape(sample_shape))
        return probs.bernoulli()

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        of_zero, of_one = self._logs()
        value = value.to(of_one.dtype)
        return weighted(value, of_one) + weighted(1 - value, of_zero)

    def entropy(self) -> Tensor:
        of_zero, of_one = self._logs()
        return -(weighted(self.probs, of_one) + weighted(self._complement(), of_zero))

    def _complement(self) -> Tensor:
        return (-self.logits).sigmoid() if self._source == "logits" else 1 - self.probs

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._outcomes(2, self._param.dtype, expand)


class Categorical(_Finite):
    """An index along the last axis of `probs` or `logits`, which need not be normalised.

    A logit of `-inf` rules its outcome out, and leaves entropies and gradients finite.

    >>> lucid.distributions.Categorical(lucid.tensor([0.0, 2.0, 0.0])).sample((3,)).tolist()
    [1, 1, 1]
    """

    arg_constraints = {"probs": constraints.simplex, "logits": constraints.real_vector}  # noqa: RUF012

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._source, given = only_one("Categorical", probs=probs, logits=logits)
        (x,) = parameters("Categorical", given)
        if not x.ndim or not x.shape[-1]:
            raise ValueError(f"Categorical: {self._source} of shape {x.shape} has no outcomes")
        # With `abs`, weights that are all negative stay so, and are refused.
        normalised = x.log_softmax(-1) if probs is None else x / x.sum(-1, True).abs()
        setattr(self, self._source, normalised)
        super().__init__(x.shape[:-1], (), validate_args)

    @derived
    def probs(self) -> Tensor:
        """The probability of each outcome."""
        return self.logits.exp()

    @derived
    def logits(self) -> Tensor:
        """The log-probability of each outcome."""
        return _floored_log(self.probs)

    @property
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(0, self.param_shape[-1] - 1)

    @property
    def mean(self) -> Tensor:
        """NaN, because the outcomes are labels. So is the variance."""
        return self._param.new_full(self.batch_shape, math.nan)

    variance = mean

    @property
    def mode(self) -> Tensor:
        return self._param.argmax(-1)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape, count = self._extended_shape(sample_shape), self.param_shape[-1]
        totals = np.cumsum(np.asarray(self.probs), -1, np.float64)
        if not (np.isfinite(totals[..., -1]) & (totals[..., -1] > 0)).all():
            raise RuntimeError(f"Categorical: cannot sample from probabilities {self.probs}")
        draws = lucid.rand(shape, dtype=lucid.float64).numpy() * totals[..., -1]
        # Bisect, for all draws at once, to the first outcome whose running total is above each.
        starts = np.arange(0, totals.size, count).reshape(self.batch_shape)
        found, flat = np.zeros(shape, np.int64), totals.ravel()
        for bit in reversed(range((count - 1).bit_length())):
            further = np.minimum(found + (1 << bit), count - 1)
            found = np.where(flat[starts + further - 1] <= draws, further, found)
        return lucid.tensor(found, device=self._param.device)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        shape = broadcast("Categorical.log_prob", value.shape, self.batch_shape)
        count = self.param_shape[-1]
        # One row of indices for each distribution, so that the logits need no expanding.
        logits = self.logits.expand(*shape[len(shape) - len(self.batch_shape) :], count)
        rows = math.prod(logits.shape[:-1])
        index = value.long().expand(shape).reshape(math.prod(shape) // max(rows, 1), rows)
        return logits.reshape(rows, count).gather(1, index.T).T.reshape(shape)

    def entropy(self) -> Tensor:
        return -weighted(self.probs, self.logits).sum(-1)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._outcomes(self.param_shape[-1], lucid.int64, expand)
