"""Making a module's tensor a function of other parameters, such as a symmetric part."""

from __future__ import annotations

import contextlib
import copy
import functools
import threading
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import lucid
from lucid._graph import write_log
from lucid._tensor import Tensor
from lucid._tensor.aliasing import last_write
from lucid._tensor.journal import open_journals
from lucid.nn._modules.container import ModuleDict, ModuleList
from lucid.nn._modules.module import Module
from lucid.nn._parameter import Parameter
from lucid.nn.utils._weight_norms import initialized

__all__ = [
    "ParametrizationList",
    "cached",
    "is_parametrized",
    "register_parametrization",
    "remove_parametrizations",
    "type_before_parametrizations",
]

M = TypeVar("M", bound=Module)


class _Cache(threading.local):
    def __init__(self) -> None:
        #: Inside `cached`, each chain's result, when it was computed, and whether with gradients.
        self.values: dict[Module, tuple[Tensor, int, bool]] | None = None

    def noted(self) -> dict[Module, tuple[Tensor, int, bool]] | None:
        """Return `values`, of which a checkpoint under way keeps a copy for its second run."""
        for journal in open_journals():
            journal.note_entry(vars(self), "values", copy.copy(self.values))
        return self.values

    def read(self, chain: Module) -> Tensor:
        if (values := self.noted()) is None:
            return chain()
        if chain in values:
            value, time, tracked = values[chain]
            steady = all(last_write(original) < time for original in chain.parameters())
            if steady and tracked >= lucid.is_grad_enabled():
                return value
        values[chain] = chain(), write_log.tick(), lucid.is_grad_enabled()
        return values[chain][0]


_cache = _Cache()


@contextlib.contextmanager
def cached() -> Iterator[None]:
    """Compute each parametrized tensor only once inside this block, as for a recurrent loop.

    It is computed anew after a write to its parameters, or if its gradient was not recorded.
    """
    outer = _cache.noted()
    _cache.values = {} if outer is None else outer
    try:
        yield
    finally:
        _cache.values = outer


def _invert(parametrization: Module, value: Any) -> Any:
    """Apply `right_inverse` if there is a working one."""
    with lucid.no_grad(), contextlib.suppress(NotImplementedError):
        return getattr(parametrization, "right_inverse", lambda same: same)(value)
    return value


def _check_kept(result: Tensor, before: Tensor) -> None:
    if result.shape != before.shape or result.dtype != before.dtype:
        raise ValueError(
            f"register_parametrization: a {before.dtype} tensor of shape {tuple(before.shape)} "
            f"would become {result.dtype} of {tuple(result.shape)}. Pass unsafe=True to allow it."
        )


class ParametrizationList(ModuleList):
    """The parametrizations of one tensor, and their input: `original`, or `original0` etc."""

    def __init__(self, modules: Sequence[Module], original: Tensor, unsafe: bool = False) -> None:
        super().__init__(modules)
        before = original.detach().clone()
        inverse: Any = before.clone()
        for module in reversed(modules):
            inverse = _invert(module, inverse)
        self.is_tensor = isinstance(inverse, Tensor)
        values = [inverse] if self.is_tensor else list(inverse)
        self._names = (
            ["original"] if self.is_tensor else [f"original{i}" for i in range(len(values))]
        )
        for name, value in zip(self._names, values, strict=True):
            if isinstance(original, Parameter):
                self.register_parameter(name, Parameter(value, original.requires_grad))
            else:
                self.register_buffer(name, value)
        if not unsafe:
            with lucid.no_grad():
                _check_kept(self(), before)
        if self.is_tensor:  # the same object, which an optimizer may hold already
            original.data = inverse
            self.original = original

    def forward(self) -> Tensor:
        first, *others = self
        value = first(*(getattr(self, name) for name in self._names))
        for module in others:
            value = module(value)
        return value

    def right_inverse(self, value: Any) -> None:
        """Set the originals so that they give `value`."""
        with lucid.no_grad():
            for module in reversed(list(self)):
                if not hasattr(module, "right_inverse"):
                    raise RuntimeError(
                        f"cannot assign: {type(module).__name__} has no right_inverse"
                    )
                value = module.right_inverse(value)
            for name, part in zip(self._names, [value] if self.is_tensor else value, strict=True):
                getattr(self, name).data = part.clone()


class _Parametrized(Module):
    """Joins the class of a module, to compute the parametrized attributes when they are read."""

    def __getattr__(self, name: str) -> Any:
        if not is_parametrized(self, name):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return _cache.read(self.parametrizations[name])

    def __setattr__(self, name: str, value: Any) -> None:
        if is_parametrized(self, name):
            self.parametrizations[name].right_inverse(value)
        else:
            super().__setattr__(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return _new_parametrized, (type_before_parametrizations(self),), self.__getstate__()


@functools.cache
def _parametrized_type(base: type) -> Any:
    bases = (_Parametrized, base)
    return type(f"Parametrized{base.__name__}", bases, {})


def _new_parametrized(base: type) -> Module:
    return object.__new__(_parametrized_type(base))


def type_before_parametrizations(module: Module) -> type:
    """Return the class that the module had before it was parametrized."""
    cls = module.__class__  # for a compiled module, that of the original
    return cls.__bases__[1] if issubclass(cls, _Parametrized) else cls


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Tell whether the module's tensor of this name, or any of its tensors, is parametrized."""
    chains = vars(module).get("parametrizations")
    if not isinstance(chains, ModuleDict):
        return False
    return len(chains) > 0 if tensor_name is None else tensor_name in chains


def register_parametrization(
    module: M, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> M:
    """Make reading `module.<tensor_name>` give `parametrization(original)`.

    The original moves to `module.parametrizations.<tensor_name>`. If the parametrization has a
    `right_inverse`, that finds the original, now and whenever the attribute is assigned. It may
    return several tensors. Unless `unsafe`, the tensor must keep its shape and dtype.
    """
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        if not unsafe:
            with lucid.no_grad():
                current = getattr(module, tensor_name)
                _check_kept(parametrization(current), current)
        module.parametrizations[tensor_name].append(parametrization)
        return module
    if module._kind_of(tensor_name) not in ("parameter", "buffer"):
        raise ValueError(
            f"register_parametrization: {type(module).__name__} has no parameter or buffer "
            f"{tensor_name!r}"
        )
    original = initialized("register_parametrization", getattr(module, tensor_name))
    chain = ParametrizationList([parametrization], original, unsafe)
    delattr(module, tensor_name)
    if not is_parametrized(module):
        module.__class__ = _parametrized_type(type_before_parametrizations(module))
        module.parametrizations = ModuleDict()
    module.parametrizations[tensor_name] = chain
    return module


def remove_parametrizations(module: M, tensor_name: str, leave_parametrized: bool = True) -> M:
    """Make the tensor a plain one again, with its present value or else its original's."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"remove_parametrizations: {tensor_name!r} is not parametrized")
    chain = module.parametrizations[tensor_name]
    if not chain.is_tensor and not leave_parametrized:
        raise ValueError(f"remove_parametrizations: {tensor_name!r} has no single original")
    tensor = getattr(chain, chain._names[0])
    if leave_parametrized:
        with lucid.no_grad():
            value = chain().clone()
        if chain.is_tensor:
            tensor.data = value
        else:
            tensor = (
                Parameter(value, tensor.requires_grad) if isinstance(tensor, Parameter) else value
            )
    del module.parametrizations[tensor_name]
    if not module.parametrizations:
        del module.parametrizations
        module.__class__ = type_before_parametrizations(module)
    module._register(
        "parameter" if isinstance(tensor, Parameter) else "buffer", tensor_name, tensor
    )
    return module
