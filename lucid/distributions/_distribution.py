"""What all distributions share."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import lucid
from lucid import Size, Tensor, enable_grad, no_grad
from lucid.distributions._arguments import as_size, broadcast, common
from lucid.distributions.constraints import Constraint


class derived:
    """A parameter computed from the others on first use, with its history even under `no_grad`."""

    def __init__(self, compute: Callable[[Any], Tensor]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: type) -> Any:
        if instance is None:
            return self
        with enable_grad():
            value = vars(instance)[self.compute.__name__] = self.compute(instance)
        return value


def parameters(name: str, *values: Any) -> list[Tensor]:
    """Return numbers and tensors as floating-point tensors of one shape, dtype and device."""
    tensors = common(*values)
    shape = broadcast(name, *[x.shape for x in tensors])
    if not tensors[0].is_floating_point():
        tensors = [x.to(lucid.get_default_dtype()) for x in tensors]
    return [x if x.shape == shape else x.expand(shape) for x in tensors]


def only_one(name: str, **options: Any) -> tuple[str, Any]:
    """Return the name and value of the one option that is not None."""
    given = [(key, value) for key, value in options.items() if value is not None]
    if len(given) != 1:
        raise ValueError(
            f"{name}: expected exactly one of {', '.join(options)}, got {[key for key, _ in given]}"
        )
    return given[0]


class Distribution:
    """The base class: a batch of distributions over values of `event_shape`.

    A subclass sets its parameters, and then calls this constructor, which checks them against
    `arg_constraints`.
    """

    #: Whether `rsample` works, and whether `enumerate_support` does.
    has_rsample = has_enumerate_support = False
    #: The set that each parameter must lie in, by attribute.
    arg_constraints: Mapping[str, Constraint] = {}
    _validate_args = True

    def __init__(
        self,
        batch_shape: Sequence[int] = (),
        event_shape: Sequence[int] = (),
        validate_args: bool | None = None,
    ) -> None:
        self._batch_shape, self._event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args:
            for name, value in self._parameters().items():
                self._require(name, value, self.arg_constraints[name])

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Say whether distributions check their parameters and values, unless told otherwise."""
        if value not in (True, False):
            raise ValueError(f"set_default_validate_args: expected True or False, got {value!r}")
        Distribution._validate_args = value

    @property
    def batch_shape(self) -> Size:
        """The shape of the batch of distributions."""
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        """The shape of one value of one distribution."""
        return self._event_shape

    @property
    def support(self) -> Constraint:
        """The set of possible values."""
        raise self._lacks("support")

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        raise self._lacks("mean")

    @property
    def mode(self) -> Tensor:
        """The likeliest value, or NaN if there is no single one."""
        raise self._lacks("mode")

    @property
    def variance(self) -> Tensor:
        """The variance of each element."""
        raise self._lacks("variance")

    @property
    def stddev(self) -> Tensor:
        """The standard deviation of each element."""
        return self.variance.sqrt()

    @no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draw values, with no gradient."""
        return self.rsample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draw values as differentiable functions of the parameters."""
        raise self._lacks("rsample")

    def log_prob(self, value: Tensor) -> Tensor:
        """Return the logarithm of the density, or of the probability, of each value."""
        raise self._lacks("log_prob")

    def cdf(self, value: Tensor) -> Tensor:
        """Return the probability of drawing at most each value."""
        raise self._lacks("cdf")

    def icdf(self, value: Tensor) -> Tensor:
        """Return the inverse of `cdf`."""
        raise self._lacks("icdf")

    def entropy(self) -> Tensor:
        """Return the entropy of each distribution, in nats."""
        raise self._lacks("entropy")

    def perplexity(self) -> Tensor:
        """Return the exponential of the entropy."""
        return self.entropy().exp()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """Stack every possible value on a new first axis; with `expand`, for the whole batch."""
        raise self._lacks("enumerate_support")

    def expand(self, batch_shape: Sequence[int]) -> Self:
        """Return this distribution broadcast to a larger batch. It copies no parameter."""
        name = f"{type(self).__name__}.expand"
        shape = as_size(name, batch_shape)
        if broadcast(name, self.batch_shape, shape) != shape:
            raise RuntimeError(f"{name}: batch shape {self.batch_shape} does not expand to {shape}")
        twin = copy.copy(self)
        twin._batch_shape = shape
        twin._expand_parameters(len(self.batch_shape))
        return twin

    def _expand_parameters(self, old_rank: int) -> None:
        if not self.arg_constraints:
            raise self._lacks("expand")
        for name, value in self._parameters().items():
            setattr(self, name, value.expand(self.batch_shape + value.shape[old_rank:]))

    def _parameters(self) -> dict[str, Tensor]:
        """Return the parameters by name, but for derived ones that nothing has asked for."""
        return {
            name: getattr(self, name)
            for name in self.arg_constraints
            if name in vars(self) or not isinstance(getattr(type(self), name, None), derived)
        }

    def _lacks(self, what: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} has no {what}")

    def _require(self, what: str, value: Tensor, constraint: Constraint) -> None:
        if not constraint.check(value).all():
            raise ValueError(f"{type(self).__name__}: {what} must be in {constraint}, got {value}")

    def _extended_shape(self, sample_shape: Sequence[int] = ()) -> Size:
        return as_size("sample", sample_shape) + self.batch_shape + self.event_shape

    def _validate_sample(self, value: Tensor) -> None:
        if not self._validate_args:
            return
        name, shape = type(self).__name__, self.batch_shape + self.event_shape
        if not isinstance(value, Tensor):
            raise ValueError(f"{name}: a value must be a tensor, got {type(value).__name__}")
        event = value.shape[max(value.ndim - len(self.event_shape), 0) :]
        pairs = zip(reversed(value.shape), reversed(shape), strict=False)
        if event != self.event_shape or any(a != b and 1 not in (a, b) for a, b in pairs):
            raise ValueError(
                f"{name}: values of shape {value.shape} do not fit batch shape "
                f"{self.batch_shape} and event shape {self.event_shape}"
            )
        self._require("a value", value, self.support)

    def __repr__(self) -> str:
        shown = [
            f"{name}: {value.item() if value.numel() == 1 else repr(value.shape)}"
            for name, value in self._parameters().items()
        ]
        return f"{type(self).__name__}({', '.join(shown)})"
