"""Distributions over a few outcomes."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import lucid
from lucid import Size, Tensor, no_grad
from lucid.distributions import _maths, constraints
from lucid.distributions._arguments import all_true, broadcast, only_one
from lucid.distributions._attributes import derived, parameter
from lucid.distributions._distribution import Distribution, ExponentialFamily
from lucid.distributions._formulas import evaluate, formula, root_of_variance
from lucid.distributions._gamma_maths import sums_of_others
from lucid.distributions._odds import Binary, floored, outcomes


class Bernoulli(Binary, ExponentialFamily):
    """A 1 with probability `probs`, or with log-odds `logits`, and otherwise a 0.

    >>> lucid.distributions.Bernoulli(logits=0.0).variance.item()
    0.25
    """

    has_enumerate_support = True
    support = constraints.boolean
    _mean_carrier_measure = 0

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(self._keep_odds(probs, logits), (), validate_args)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_given" not in state and "_source" in state:  # release 0.1.0 kept the derived one too
            state.pop("logits" if state["_source"] == "probs" else "probs", None)
        vars(self).update(state)

    @derived
    def _param(self) -> Tensor:
        return self.logits if self._is_logits else self.probs

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    @formula
    def mode(self) -> Tensor:
        lead = self.logits if self._is_logits else self.probs - 0.5
        return (lead > 0).to(lead.dtype).masked_fill(lead == 0, math.nan)

    @property
    @formula
    def variance(self) -> Tensor:
        failure, success = self._chances()
        return failure * success

    stddev = root_of_variance()

    @no_grad()
    @formula
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.probs.expand(self._extended_shape(sample_shape)).bernoulli()

    @formula
    def log_prob(self, value: Tensor) -> Tensor:
        of_zero, of_one = self._floored_logs()
        return _maths.weighted(value, of_one) + _maths.weighted(1 - value, of_zero)

    @formula
    def entropy(self) -> Tensor:
        return self._trial_entropy()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return outcomes(2, self.batch_shape, self._param, self._param.dtype, expand)

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (self.logits,)

    def _log_normalizer(self, x: Tensor) -> Tensor:
        return -_maths.log_sigmoid(-x)


class Categorical(Distribution):
    """An index along the last axis of `probs` or `logits`, which need not be normalised.

    A logit of `-inf` rules its outcome out, and leaves entropies and gradients finite.

    >>> lucid.distributions.Categorical(lucid.tensor([0.0, 2.0, 0.0])).sample((3,)).tolist()
    [1, 1, 1]
    """

    has_enumerate_support = True
    arg_constraints = {"probs": constraints.simplex, "logits": constraints.real_vector}
    #: The one of `probs` and `logits` that was given, as it was, and its name.
    _param = parameter(1)
    _source = "logits"

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._source = only_one(self, probs=probs, logits=logits)
        batch = self._keep(_param=logits if probs is None else probs, probs=None, logits=None)
        self._num_events = self._param.shape[-1]
        if not self._num_events:
            raise ValueError(f"{type(self).__name__}: {self._source} has no outcomes")
        super().__init__(batch, (), validate_args)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_num_events" not in state and "_source" in state:  # from release 0.1.0
            kept = {name: state.pop(name, None) for name in ("probs", "logits")}[state["_source"]]
            state |= {"_param": kept, "_num_events": kept.shape[-1]}
        vars(self).update(state)

    def _arguments(self, required: Mapping[str, constraints.Constraint]) -> dict[str, Any]:
        found = {self._source: getattr(self, self._source)} if self._source in required else {}
        return found | super()._arguments(required)

    @derived
    def probs(self) -> Tensor:
        """The probability of each outcome."""
        if self._source == "logits":
            return self._param.softmax(-1)
        return evaluate(Categorical._shares, self).expand(self.param_shape)

    @derived
    def logits(self) -> Tensor:
        """The log-probability of each outcome."""
        if self._source == "logits":
            return self._param.log_softmax(-1)
        dtype = self._rounded_to or self._param.dtype
        return evaluate(lambda d: floored(d._logs(), dtype), self).expand(self.param_shape)

    def _shares(self) -> Tensor:
        # With `abs`, weights that are all negative stay so, and are refused.
        weights = self._param / self._param.detach().amax(-1, True).abs()
        return weights / weights.sum(-1, True).abs()

    def _logs(self) -> Tensor:
        """Return `logits`, but with `-inf` for a probability of 0."""
        if self._source == "logits":
            return self.logits
        possible, peak = self._param != 0, self._param.detach().amax(-1, True)
        logs = _maths.log_ratio(self._param.where(possible, peak), peak).where(possible, -math.inf)
        return logs - (self._param / peak).sum(-1, True).log()

    @property
    def param_shape(self) -> Size:
        """The shape of `probs` and of `logits`."""
        return Size((*self._batch_shape, self._num_events))

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(0, self._num_events - 1)

    @property
    def mean(self) -> Tensor:
        """NaN, because the outcomes are labels. So is the variance."""
        return self._param.new_full(self.batch_shape, math.nan)

    variance = mean

    @property
    def mode(self) -> Tensor:
        return self._param.argmax(-1)

    @no_grad()
    @formula
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape, rows = self._extended_shape(sample_shape), self._batch_shape.numel()
        if not shape.numel() or self._param.is_meta:
            return self._param.new_zeros(shape, dtype=lucid.int64)
        probs = self.probs.expand(self.param_shape).reshape(rows, -1)
        totals = probs.to("cpu", lucid.float64).cumsum(1)
        whole = totals[:, -1]
        if not all_true((whole > 0) & (whole < math.inf)):
            raise RuntimeError(f"Categorical: cannot sample from probabilities {self.probs}")
        draws = lucid.rand(shape.numel() // rows, rows, dtype=lucid.float64, device="cpu") * whole
        found = lucid.searchsorted(totals, draws.T, right=True).clamp(max=probs.shape[1] - 1)
        return found.T.reshape(shape).to(probs.device)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        logits, index, batch = self.logits, value.long(), self._batch_shape
        if index.shape == batch:
            return logits.gather(-1, index.unsqueeze(-1)).squeeze(-1)
        shape = broadcast("Categorical.log_prob", value.shape, batch)
        # One row of indices for each distribution, so that the logits need no expanding.
        logits = logits.expand(*shape[len(shape) - len(batch) :], self._num_events)
        rows = math.prod(logits.shape[:-1])
        index = index.expand(shape).reshape(math.prod(shape) // max(rows, 1), rows)
        return logits.reshape(rows, self._num_events).gather(1, index.T).T.reshape(shape)

    @formula
    def entropy(self) -> Tensor:
        logits = self.logits
        probs = logits.exp() if self._source == "logits" else self.probs
        return -(probs * logits.where(probs != 0, 0)).sum(-1)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return outcomes(self._num_events, self.batch_shape, self._param, lucid.int64, expand)


class OverCategories(Distribution):
    """A distribution of vectors that has the parameters of a `Categorical`, which it holds."""

    arg_constraints = {**Categorical.arg_constraints}
    _parts = ("_categorical",)
    _categorical: Categorical

    def _arguments(self, required: Mapping[str, constraints.Constraint]) -> dict[str, Any]:
        return self._categorical._arguments(
            {name: required[name] for name in Categorical.arg_constraints if name in required}
        ) | super()._arguments(required)

    @derived
    def probs(self) -> Tensor:
        """The probability of each outcome."""
        return self._categorical.probs

    @derived
    def logits(self) -> Tensor:
        """The log-probability of each outcome."""
        return self._categorical.logits

    @property
    def _param(self) -> Tensor:
        return self._categorical._param

    @property
    def param_shape(self) -> Size:
        """The shape of `probs` and of `logits`."""
        return self._categorical.param_shape


class OneHotCategorical(OverCategories):
    """A `Categorical` whose values are vectors, with a 1 at the outcome and 0 elsewhere.

    >>> lucid.distributions.OneHotCategorical(lucid.tensor([0.0, 1.0])).sample().tolist()
    [0.0, 1.0]
    """

    has_enumerate_support = True
    support = constraints.one_hot

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._categorical = inner = Categorical(probs, logits, validate_args=False)
        super().__init__(inner.batch_shape, inner.param_shape[-1:], validate_args)

    def _vectors(self, indices: Tensor) -> Tensor:
        places = lucid.arange(self.event_shape[0], device=indices.device)
        return (indices.unsqueeze(-1) == places).to(self._param.dtype)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return self._vectors(self._categorical.mode)

    @property
    @formula
    def variance(self) -> Tensor:
        probs = self.probs
        return probs * sums_of_others(probs)

    stddev = root_of_variance()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._vectors(self._categorical.sample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return self._categorical.log_prob(value.argmax(-1))

    def entropy(self) -> Tensor:
        return self._categorical.entropy()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        values = self._vectors(self._categorical.enumerate_support(False))
        return values.expand(len(values), *self.param_shape) if expand else values


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """A `OneHotCategorical` whose `rsample` passes its gradient on to `probs` unchanged."""

    has_rsample = True

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        probs = self.probs
        return self.sample(sample_shape) + (probs - probs.detach())
