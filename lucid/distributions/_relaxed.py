"""Continuous stand-ins for `Bernoulli` and `OneHotCategorical`, which they near as they cool."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import lucid
from lucid import Size, Tensor
from lucid.distributions import _maths, _noise, constraints
from lucid.distributions._arguments import broadcast, common_form, operand
from lucid.distributions._attributes import parameter
from lucid.distributions._discrete import Categorical, OverCategories
from lucid.distributions._distribution import Distribution
from lucid.distributions._formulas import formula
from lucid.distributions._odds import Binary
from lucid.distributions._transformed import Confined
from lucid.distributions.transforms import ExpTransform, SigmoidTransform


def _check_temperature(d: Distribution, temperature: Tensor) -> None:
    if d._validate_args:
        d._require("temperature", temperature, constraints.positive)


class LogitRelaxedBernoulli(Binary):
    """The log-odds of a `RelaxedBernoulli`, which never round to the ends of their range."""

    has_rsample = True
    support = constraints.real
    temperature = parameter(None)

    def __init__(
        self,
        temperature: Tensor | float,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(self._keep_odds(probs, logits, temperature=temperature), (), validate_args)
        _check_temperature(self, self.temperature)

    @formula
    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = _noise.uniform(self._extended_shape(sample_shape)).logit().to(self.temperature)
        return _noise.finite((self.logits + noise) / self.temperature, self._rounded_to)

    @formula
    def log_prob(self, value: Tensor) -> Tensor:
        noise = value * self.temperature - self.logits
        return self.temperature.log() + _maths.log_sigmoid(noise) + _maths.log_sigmoid(-noise)


class ExpRelaxedCategorical(OverCategories):
    """The logarithm of a `RelaxedOneHotCategorical`, which never underflows."""

    has_rsample = True
    support = constraints.real_vector
    temperature = parameter(None)

    def __init__(
        self,
        temperature: Tensor | float,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        inner, name = Categorical(probs, logits, validate_args=False), type(self).__name__
        if not isinstance(temperature, Tensor):
            temperature = lucid.as_tensor(operand(temperature), *common_form(inner._tensors()))
        if temperature.shape[-1:] not in ((), (1,)):
            raise ValueError(
                f"{name}: the last axis is that of the outcomes, which share a temperature, so "
                f"its size must be 1; got a temperature of shape {temperature.shape}"
            )
        batch = broadcast(name, inner.batch_shape, temperature.shape[:-1])
        self._categorical = inner if batch == inner.batch_shape else inner.expand(batch)
        self.temperature = temperature
        super().__init__(batch, inner.param_shape[-1:], validate_args)
        _check_temperature(self, temperature)

    @formula
    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = _noise.exponential(self._extended_shape(sample_shape)).log().to(self.temperature)
        logs = ((self.logits - noise) / self.temperature).log_softmax(-1)
        return _noise.finite(logs, self._rounded_to)

    @formula
    def log_prob(self, value: Tensor) -> Tensor:
        count = self.event_shape[0]
        shares = (self.logits - value * self.temperature).log_softmax(-1).sum(-1, True)
        return (shares + (count - 1) * self.temperature.log()).squeeze(-1) + math.lgamma(count)


class Relaxed(Confined):
    """A transform of one of the two above, whose parameters it shows."""

    @property
    def temperature(self) -> Tensor:
        """How far the values stray from those of the discrete distribution."""
        return self.base_dist.temperature

    @property
    def probs(self) -> Tensor:
        """The probabilities of the discrete distribution."""
        return self.base_dist.probs

    @property
    def logits(self) -> Tensor:
        """The logits of the discrete distribution."""
        return self.base_dist.logits

    @property
    def param_shape(self) -> Size:
        """The shape of `probs` and of `logits`."""
        return self.base_dist.param_shape

    def _arguments(self, required: Mapping[str, constraints.Constraint]) -> dict[str, Any]:
        """Leave `probs` and `logits` to the base distribution."""
        own = {name: x for name, x in required.items() if name not in ("probs", "logits")}
        return super()._arguments(own)

    @formula
    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return _noise.fraction(super().rsample(sample_shape), self._rounded_to)

    @formula
    def log_prob(self, value: Tensor) -> Tensor:
        return super().log_prob(value)


class RelaxedBernoulli(Relaxed):
    """The sigmoid of logistic noise plus `logits`, over `temperature`.

    >>> lucid.distributions.RelaxedBernoulli(0.5, lucid.tensor([0.1, 0.9])).rsample().shape
    lucid.Size([2])
    """

    arg_constraints = {**Binary.arg_constraints}
    support = constraints.unit_interval

    def __init__(
        self,
        temperature: Tensor | float,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        base = LogitRelaxedBernoulli(temperature, probs, logits, validate_args)
        super().__init__(base, SigmoidTransform(), validate_args)


class RelaxedOneHotCategorical(Relaxed):
    """The softmax of Gumbel noise plus `logits`, over `temperature`.

    >>> lucid.distributions.RelaxedOneHotCategorical(0.5, lucid.ones(3)).rsample().sum().round()
    tensor(1.)
    """

    arg_constraints = {**Categorical.arg_constraints}
    support = constraints.simplex

    def __init__(
        self,
        temperature: Tensor | float,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        base = ExpRelaxedCategorical(temperature, probs, logits, validate_args)
        super().__init__(base, ExpTransform(), validate_args)
