"""What all distributions share.

Packages skip a class's constructor with `super(Normal, self).__init__(batch_shape)`, so the private
classes between a public one and its public base define no `__init__`.
"""

import functools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import lucid
from lucid import Size, Tensor, no_grad
from lucid.distributions import constraints
from lucid.distributions._arguments import (
    Form,
    all_true,
    as_size,
    broadcast,
    common_form,
    converted,
    operand,
)
from lucid.distributions._attributes import derived, parameter
from lucid.distributions._maths import sum_last
from lucid.distributions.constraints import Constraint
from lucid.distributions.utils import lazy_property
from lucid.nn import Module


@functools.lru_cache(256)
def _with_attribute(cls: Any, name: str) -> Any:
    """Return a subclass in which no property hides this parameter of a working copy."""
    return type(cls.__name__, (cls,), {name: cls._declared[name]})


class Distribution:
    """The base class: a batch of distributions over values of `event_shape`.

    A subclass sets its parameters, and then calls this constructor, which checks them against
    `arg_constraints`.
    """

    #: Whether `rsample` works, and whether `enumerate_support` does.
    has_rsample: Any = False
    has_enumerate_support: Any = False
    #: The set that each parameter must lie in, by attribute.
    arg_constraints: Any = {}
    _validate_args = True
    #: The class's `parameter` attributes, and those that hold the distributions it is made of.
    _declared: ClassVar[Mapping[str, parameter]] = {}
    _parts: ClassVar[tuple[str, ...]] = ()
    #: The parameters that have to be converted or broadcast when they are read.
    _given: Mapping[str, Tensor] = {}
    #: Parameters that are not to be computed: a `Module` registers only a name that it lacks.
    _vacant: frozenset[str] = frozenset()
    #: In a working copy, the dtype that results are rounded to. See `_formulas.py`.
    _rounded_to: Any = None

    #: The parameters that a subclass has made into properties.
    _properties: ClassVar[set[str]] = set()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        members = (item for base in reversed(cls.__mro__) for item in vars(base).items())
        cls._declared = {name: value for name, value in members if isinstance(value, parameter)}
        cls._properties = {n for n in cls._declared if isinstance(getattr(cls, n), property)}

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
            required = self.arg_constraints
            for name, value in self._arguments(required).items():
                self._require(name, value, required[name])
        if isinstance(self, Module) and "training" not in vars(self):
            Module.__init__(self)  # packages whose distributions are modules rely on this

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
    def support(self) -> Any:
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

    def sample_n(self, n: int) -> Tensor:
        """Return `sample((n,))`."""
        return self.sample(Size((n,)))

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

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Self:
        """Return this distribution broadcast to a larger batch. It copies no parameter.

        A subclass that overrides this may pass the new object as `_instance`, to have it filled.
        """
        call, cls, rank = f"{type(self).__name__}.expand", type(self), len(self.batch_shape)
        shape = as_size(call, batch_shape)
        if broadcast(call, self.batch_shape, shape) != shape:
            raise RuntimeError(f"{call}: batch shape {self.batch_shape} does not expand to {shape}")
        if not (self._declared or self._parts or self.arg_constraints):
            raise self._lacks("expand")
        state, given = {}, self._stored()
        for name, value in vars(self).items():
            member = getattr(cls, name, None)
            if name in self._parts:
                state[name] = value.expand(shape + value.batch_shape[rank:])
            elif isinstance(member, parameter):
                continue
            elif name in self.arg_constraints and isinstance(value, Tensor):
                state[name] = value.expand(shape + value.shape[rank:])
            elif not isinstance(member, lazy_property):
                state[name] = value
        new = cls.__new__(cls) if _instance is None else _instance
        vars(new).update({**state, **vars(new), "_given": given, "_batch_shape": shape})
        return new

    def _get_checked_instance(self, cls: type, _instance: Any = None) -> Any:
        """Return the empty object for the `expand` that `cls` defines to fill."""
        if _instance is not None:
            return _instance
        if type(self).__init__ is not cls.__init__:  # type: ignore[misc]
            raise NotImplementedError(
                f"{type(self).__name__} has its own __init__, so it needs its own expand too: "
                f"that of {cls.__name__} would lose what it sets"
            )
        return type(self).__new__(type(self))

    def _keep(self, **values: Any) -> Size:
        """Set parameters, or unset those that are None. Return the shape of their batch."""
        cls, own = type(self), vars(self)
        for name in values:
            own.pop(name, None)
        found = {name: operand(value) for name, value in values.items() if value is not None}
        dtype, device = common_form(list(found.values()))
        tensors, batches = {}, {}
        for name, x in found.items():
            if not isinstance(x, Tensor):
                x = lucid.full((), float(x), dtype=dtype, device=device)
            shape, event_dim = x.shape, self._declared[name].event_dim
            if event_dim and len(shape) < event_dim:
                raise ValueError(
                    f"{cls.__name__}: {name.lstrip('_')} needs at least {event_dim} "
                    f"dimension(s), got shape {shape}"
                )
            tensors[name], batches[name] = x, shape[:-event_dim] if event_dim else shape
        batch = self._batch_shape = broadcast(cls.__name__, *batches.values())
        given = self._given = {}
        is_module = isinstance(self, Module)
        if is_module:
            self._vacant = frozenset(values)
        for name, x in tensors.items():
            if batches[name] == batch and x.dtype is dtype and x.device is device:
                setattr(self, name, x)
            else:
                given[name] = x
        for name in list(given):
            if is_module or not isinstance(getattr(cls, name), parameter):  # the subclass keeps it
                x = self._declared[name].__get__(self)
                del given[name]
                setattr(self, name, x)
        own.pop("_vacant", None)
        return batch

    def _stored(self) -> dict[str, Tensor]:
        """Return the parameters as they were given."""
        own, found = vars(self), {}
        for name, declared in self._declared.items():
            if name in own:
                found[name] = own[name]
            elif name in self._given:
                found[name] = self._given[name]
            elif not declared.is_optional and hasattr(self, name):  # a subclass's property
                found[name] = getattr(self, name)
        return found

    def _tensors(self) -> list[Tensor]:
        found = list(self._stored().values())
        for name in self._parts:
            found += getattr(self, name)._tensors()
        return found

    def _copy(self, form: Form, rounded_to: lucid.dtype) -> Self:
        """Return a working copy, whose parameters have the dtype and device of `form`."""
        copy = object.__new__(type(self))
        own = vars(copy)
        own.update(vars(self), _rounded_to=rounded_to, _validate_args=False)
        for name, x in self._stored().items():
            if name in self._properties and name not in own:
                cls: Any = type(copy)
                copy.__class__ = _with_attribute(cls, name)
            own[name] = converted(x, *form)
        for name in self._parts:
            own[name] = getattr(self, name)._copy(form, rounded_to)
        return copy

    def _arguments(self, required: Mapping[str, Constraint]) -> dict[str, Any]:
        """Return the parameters that have constraints, but for those that nothing has computed."""
        stored, found = self._stored(), {}
        for name, constraint in required.items():
            if isinstance(constraint, constraints._Dependent):
                continue
            if name in stored:
                found[name] = stored[name]
            elif name in vars(self) or not isinstance(getattr(type(self), name, 0), lazy_property):
                found[name] = getattr(self, name)
        return found

    def _lacks(self, what: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} has no {what}")

    def _require(self, what: str, value: Tensor, constraint: Constraint) -> None:
        met = constraint.check(value)
        if not (all_true(met) if isinstance(met, Tensor) else met):
            raise ValueError(
                f"{type(self).__name__}: {what} must be in {constraint}, got {value!r}"
            )

    def _extended_shape(self, sample_shape: Sequence[int] = ()) -> Size:
        return Size((*as_size("sample", sample_shape), *self._batch_shape, *self._event_shape))

    def _validate_sample(self, value: Tensor) -> None:
        if not self._validate_args:
            return
        name, batch, event = type(self).__name__, self._batch_shape, self._event_shape
        if not isinstance(value, Tensor):
            raise ValueError(f"{name}: a value must be a tensor, got {type(value).__name__}")
        shape, wanted = value.shape, (*batch, *event)
        if wanted and shape != wanted:
            pairs = zip(reversed(shape), reversed(wanted), strict=False)
            is_event = not event or shape[-len(event) :] == event
            if not is_event or any(a != b and 1 not in (a, b) for a, b in pairs):
                raise ValueError(
                    f"{name}: values of shape {shape} do not fit batch shape {batch} and event "
                    f"shape {event}"
                )
        try:
            support = self.support
        except NotImplementedError:
            warnings.warn(
                f"{name} cannot check values: define its support, or pass validate_args=False",
                stacklevel=3,
            )
        else:
            self._require("a value", value, support)

    def __repr__(self) -> str:
        values = {name: getattr(self, name) for name in self._arguments(self.arg_constraints)}
        shown = [f"{name}: {_brief(value)}" for name, value in values.items()]
        return f"{type(self).__name__}({', '.join(shown)})"


def _brief(value: Any) -> str:
    if not isinstance(value, Tensor):
        return repr(value)
    return str(value.item()) if value.numel() == 1 else repr(value.shape)


class ExponentialFamily(Distribution):
    """The distributions whose density is `exp(t(x) · θ - F(θ) + k(x))`.

    A subclass gives θ as `_natural_params`, F as `_log_normalizer`, and the mean of k as
    `_mean_carrier_measure`. Its entropy, and the divergence of two of its instances, follow.
    """

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        raise self._lacks("_natural_params")

    def _log_normalizer(self, *natural_params: Any) -> Tensor:
        raise self._lacks("_log_normalizer")

    @derived
    def _mean_carrier_measure(self) -> Any:
        raise self._lacks("_mean_carrier_measure")

    def _tangent(self, natural: Sequence[Tensor], steps: Sequence[Tensor]) -> Tensor:
        """Return the linear extrapolation of F from `natural` along `steps`, for the batch."""
        height, pull = lucid.func.vjp(self._log_normalizer, *natural)
        for slope, step in zip(pull(lucid.ones_like(height)), steps, strict=True):
            height = height + sum_last(slope * step, slope.ndim - len(self.batch_shape))
        return height

    def entropy(self) -> Tensor:
        carrier, natural = self._mean_carrier_measure, self._natural_params
        return self._tangent(natural, [-x for x in natural]) - carrier
