"""Modules that take their sizes from their first input."""

from __future__ import annotations

from typing import Any

from lucid._graph.modes import call_with
from lucid.nn._modules.module import Module
from lucid.nn._parameter import is_lazy

__all__ = ["LazyModuleMixin"]


class LazyModuleMixin(Module):
    """A base, listed first, for a module that holds uninitialized parameters or buffers.

    The first call passes its arguments to `initialize_parameters`, which must `materialize`
    them unless `load_state_dict` already has. The module then becomes a `cls_to_become`.
    """

    cls_to_become: Any = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        hook = LazyModuleMixin._initialize
        self._initialize_hook = self.register_forward_pre_hook(hook, with_kwargs=True)

    def initialize_parameters(self, *args: Any, **kwargs: Any) -> None:
        """Materialize the parameters and buffers, given the arguments of the first call."""
        raise NotImplementedError(f"{type(self).__name__} does not define initialize_parameters()")

    def has_uninitialized_params(self) -> bool:
        """Return whether any of this module's own parameters or buffers has no shape yet."""
        return any(map(is_lazy, [*self._parameters.values(), *self._buffers.values()]))

    def _initialize(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        # Under `vmap` too, there is one set of parameters.
        call_with(lambda: self.initialize_parameters(*args, **kwargs), recording=False, levels=())
        if self.has_uninitialized_params():
            raise RuntimeError(f"{type(self).__name__}.initialize_parameters left some unset")
        del self._forward_pre_hooks[self._initialize_hook]  # a shallow copy has its own table
        del self._initialize_hook
        if self.cls_to_become is not None:
            self.__class__ = self.cls_to_become
