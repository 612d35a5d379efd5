"""Distributions of counts."""

import math
import operator
from collections.abc import Callable, Sequence

import lucid
from lucid import Size, Tensor, no_grad
from lucid.distributions import _maths, _noise, constraints
from lucid.distributions._arguments import all_true
from lucid.distributions._attributes import derived, parameter
from lucid.distributions._discrete import Categorical, OverCategories
from lucid.distributions._distribution import ExponentialFamily
from lucid.distributions._formulas import exact_formula, formula, root_of_variance
from lucid.distributions._gamma import Gamma
from lucid.distributions._gamma_maths import beta_log_density, gamma_log_density, sums_of_others
from lucid.distributions._odds import Binary, outcomes

Pair = tuple[Tensor, Tensor]


def binomial_log_prob(n: Tensor, k: Tensor, chances: Pair, logs: Pair) -> Tensor:
    """Return the log-probability of `k` successes. The pairs are for a failure and a success."""
    mixed = beta_log_density(n - k + 1, k + 1, chances, logs) - n.log1p()
    uniform = _maths.weighted(n - k, logs[0]) + _maths.weighted(k, logs[1])
    return mixed.where((k != 0) & (k != n), uniform)


def binomial_mean(function: Callable[..., Tensor], n: Tensor, chances: Pair, logs: Pair) -> Tensor:
    """Return the mean of a smooth `function(k, log_prob)`, which gets a new first axis of counts.

    It takes 97 counts about the mean. Where the deviation is above 4 they are a quarter of it
    apart, and such a sum of a smooth bell is exact to rounding.
    """
    mean, failure = lucid.broadcast_tensors((n * chances[1]).detach(), chances[0].detach())
    stride = ((mean * failure).sqrt() / 4).ceil().clamp(min=1)
    steps = lucid.arange(-48, 49, dtype=n.dtype, device=n.device).reshape(-1, *[1] * mean.ndim)
    k = mean.round() + stride * steps
    possible = (k >= 0) & (k <= n)
    k = k.where(possible, 0)
    log_prob = binomial_log_prob(n, k, chances, logs)
    weights = log_prob.where(possible, -math.inf).softmax(0)
    return _maths.weighted(weights, function(k, log_prob)).sum(0)


class Binomial(Binary):
    """The number of successes in `total_count` trials.

    >>> lucid.distributions.Binomial(4, 0.5).log_prob(lucid.tensor(2.0)).exp()
    tensor(0.3750)
    """

    has_enumerate_support = True
    arg_constraints = {"total_count": constraints.nonnegative_integer, **Binary.arg_constraints}
    total_count = parameter()

    def __init__(
        self,
        total_count: Tensor | int = 1,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(self._keep_odds(probs, logits, total_count=total_count), (), validate_args)

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(0, self.total_count)

    @property
    @exact_formula
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    @formula
    def mode(self) -> Tensor:
        return ((self.total_count + 1) * self.probs).floor().minimum(self.total_count)

    @property
    @exact_formula
    def variance(self) -> Tensor:
        failure, success = self._chances()
        return self.total_count * failure * success

    stddev = root_of_variance()

    @no_grad()
    @exact_formula
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        n, (failure, success) = self.total_count, self._chances()
        rare = lucid.binomial(
            n.expand(self._extended_shape(sample_shape)), failure.minimum(success)
        )
        return rare.where(success <= failure, n - rare)

    @exact_formula
    def log_prob(self, value: Tensor) -> Tensor:
        return binomial_log_prob(self.total_count, value, self._chances(), self._floored_logs())

    @exact_formula
    def entropy(self) -> Tensor:
        chances, logs, variance = self._chances(), self._logs(), self.variance
        rare = chances[1] <= chances[0]  # count the rarer outcome, whose numbers stay exact
        chances, logs = ((a.where(rare, b), b.where(rare, a)) for a, b in (chances, logs))
        narrow = variance < 1e12
        total = binomial_mean(lambda k, own: -own, self.total_count.where(narrow, 0), chances, logs)
        normal = 0.5 * variance.where(~narrow, 1).log() + (0.5 + _maths.LOG_ROOT_TWO_PI)
        return total.where(narrow, normal)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        n = self.total_count.detach()
        if not all_true(n == n.max()):
            raise self._lacks("enumerate_support for a batch with several values of total_count")
        return outcomes(int(n.max()) + 1, self.batch_shape, n, n.dtype, expand)


class Geometric(Binary):
    """The number of failures before the first success.

    >>> lucid.distributions.Geometric(0.25).mean.item()
    3.0
    """

    support = constraints.nonnegative_integer

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(self._keep_odds(probs, logits), (), validate_args)
        if self._validate_args and probs is not None:
            self._require("probs", self.probs, constraints.positive)

    @property
    @exact_formula
    def mean(self) -> Tensor:
        return (-self.logits).exp() if self._is_logits else 1 / self.probs - 1

    @property
    def mode(self) -> Tensor:
        return lucid.zeros_like(self.probs)

    @property
    @exact_formula
    def variance(self) -> Tensor:
        return self.mean * (self.mean + 1)

    stddev = root_of_variance()

    @no_grad()
    @exact_formula
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        times = _noise.exponential(self._extended_shape(sample_shape)) / self._logs()[0].abs()
        return _noise.finite(times.floor(), self._rounded_to)

    @formula
    def log_prob(self, value: Tensor) -> Tensor:
        failure, success = self._logs()
        return _maths.weighted(value, failure) + success

    @exact_formula
    def entropy(self) -> Tensor:
        (q, p), (log_q, log_p) = self._chances(), self._floored_logs()
        usual = p > 1e-100
        return -log_p - (_maths.weighted(q, log_q) / p.where(usual, 1)).where(usual, -1)


class NegativeBinomial(Binary):
    """The number of successes before `total_count` failures, which need not be a whole number.

    >>> lucid.distributions.NegativeBinomial(2.0, 0.75).mean.item()
    6.0
    """

    arg_constraints = {
        "total_count": constraints.greater_than_eq(0),
        "probs": constraints.half_open_interval(0.0, 1.0),
        "logits": constraints.real,
    }
    support = constraints.nonnegative_integer
    total_count = parameter()

    def __init__(
        self,
        total_count: Tensor | float,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(self._keep_odds(probs, logits, total_count=total_count), (), validate_args)

    @property
    def _odds(self) -> Tensor:
        return self.logits.exp() if self._is_logits else self.probs / (1 - self.probs)

    @derived
    def _gamma(self) -> Gamma:
        return Gamma(self.total_count, 1 / self._odds, validate_args=False)

    @property
    @exact_formula
    def mean(self) -> Tensor:
        return self.total_count * self._odds

    @property
    @exact_formula
    def mode(self) -> Tensor:
        return ((self.total_count - 1) * self._odds).floor().clamp(min=0)

    @property
    @exact_formula
    def variance(self) -> Tensor:
        return self.mean * (1 + self._odds)

    stddev = root_of_variance()

    @no_grad()
    @exact_formula
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape, dtype = self._extended_shape(sample_shape), self._rounded_to
        failure, success = self._logs()
        logs = _noise.log_gamma(self.total_count, shape, dtype) + (success - failure)
        return _noise.finite(_noise.poisson(logs.clamp(max=700).exp()), dtype)

    @exact_formula
    def log_prob(self, value: Tensor) -> Tensor:
        logs, some = self._floored_logs(), value != 0
        count = self.total_count.where(some | (self.total_count != 0), 1)
        density = beta_log_density(count, value + 1, self._chances(), logs)
        none = _maths.weighted(self.total_count, logs[0])
        return (density + logs[0] - (count + value).log()).where(some, none)


class Poisson(ExponentialFamily):
    """The number of independent events in a time in which `rate` of them are expected.

    >>> lucid.distributions.Poisson(2.0).log_prob(lucid.tensor(0.0)).item()
    -2.0
    """

    arg_constraints = {"rate": constraints.nonnegative}
    support = constraints.nonnegative_integer
    rate = parameter()

    def __init__(self, rate: Tensor | float, validate_args: bool | None = None) -> None:
        super().__init__(self._keep(rate=rate), (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.rate

    variance = mean

    @property
    def mode(self) -> Tensor:
        return self.rate.floor()

    @no_grad()
    @exact_formula
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        counts = _noise.poisson(self.rate.expand(self._extended_shape(sample_shape)))
        return _noise.finite(counts, self._rounded_to)

    @exact_formula
    def log_prob(self, value: Tensor) -> Tensor:
        return gamma_log_density(value + 1, self.rate, _maths.log(self.rate))

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (self.rate.log(),)

    def _log_normalizer(self, x: Tensor) -> Tensor:
        return x.exp()


class Multinomial(OverCategories):
    """How often each outcome of a `Categorical` comes up in `total_count` draws.

    `log_prob` takes the total from the counts that it is given, which may be a smaller one.

    >>> lucid.distributions.Multinomial(8, lucid.tensor([1.0, 3.0])).mean.tolist()
    [2.0, 6.0]
    """

    def __init__(
        self,
        total_count: int = 1,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if isinstance(total_count, Tensor | float):
            raise NotImplementedError(f"Multinomial: total_count must be an int, got {total_count}")
        self.total_count = operator.index(total_count)
        if self.total_count < 0:
            raise ValueError(f"Multinomial: total_count cannot be negative, got {total_count}")
        self._categorical = inner = Categorical(probs, logits, validate_args=False)
        super().__init__(inner.batch_shape, inner.param_shape[-1:], validate_args)

    @constraints.dependent_property(is_discrete=True, event_dim=1)
    def support(self) -> constraints.Constraint:
        return constraints.multinomial(self.total_count)

    @property
    @formula
    def mean(self) -> Tensor:
        return self.probs * self.total_count

    @property
    @exact_formula
    def variance(self) -> Tensor:
        return self.mean * sums_of_others(self.probs)

    stddev = root_of_variance()

    @no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draw counts. If the dtype of the parameters cannot hold them all, they are float32."""
        like, size = self._categorical._param, self.event_shape[0]
        holds = like.itemsize > 2 or self.total_count <= 2 / lucid.finfo(like.dtype).eps
        weights = self.probs.to("cpu", lucid.float64)
        levels = [lucid.nn.functional.pad(weights, (0, (1 << (size - 1).bit_length()) - size))]
        while levels[-1].shape[-1] > 1:
            levels.append(levels[-1].unflatten(-1, (-1, 2)).sum(-1))
        shape = Size((*self._extended_shape(sample_shape)[:-1], 1))
        counts = weights.new_full(shape, self.total_count)
        for whole, halves in zip(levels[::-1], levels[-2::-1], strict=False):  # share out by halves
            first = lucid.binomial(counts, halves[..., ::2] / whole.where(whole > 0, 1))
            counts = lucid.stack([first, counts - first], -1).flatten(-2)
        return counts[..., :size].to(like.device, like.dtype if holds else lucid.float32, copy=True)

    def _log_terms(self, n: Tensor, counts: Tensor) -> Tensor:
        """Return the log-probability of each count, were it a Poisson variable of its own."""
        return gamma_log_density(counts + 1, n * self.probs, _maths.log(n) + self.logits)

    @exact_formula
    def log_prob(self, value: Tensor) -> Tensor:
        n = value.sum(-1, True)
        total = gamma_log_density(n + 1, n, _maths.log(n)).squeeze(-1)
        return self._log_terms(n, value).sum(-1) - total

    @exact_formula
    def entropy(self) -> Tensor:
        chances = sums_of_others(self.probs), self.probs
        n, logs = self.probs.new_full((), self.total_count), tuple(map(_maths.log, chances))
        terms = binomial_mean(lambda k, _: self._log_terms(n, k), n, chances, (logs[0], logs[1]))
        return gamma_log_density(n + 1, n, _maths.log(n)) - terms.sum(-1)
