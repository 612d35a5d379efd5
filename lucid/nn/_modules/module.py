"""The base class of every layer and model."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import lucid
from lucid._backend.dtypes import DType
from lucid._graph.modes import state as _thread
from lucid._hook_table import Hook, HookHandle, HookTable
from lucid._tensor import Tensor
from lucid.nn._modules import loading, lookup
from lucid.nn._modules.hooks import (
    call_with_hooks,
    derived_attributes,
    global_forward_hooks,
    global_forward_pre_hooks,
)
from lucid.nn._modules.members import Members
from lucid.nn._parameter import Uninitialized

if TYPE_CHECKING:
    from lucid._backend.devices import DeviceLike

__all__ = ["Module"]


class Module(Members):
    """A function with state. Subclass it, assign parameters and modules, and define `forward`.

    >>> class Scale(nn.Module):
    ...     def __init__(self):
    ...         super().__init__()
    ...         self.factor = nn.Parameter(lucid.tensor(2.0))
    ...
    ...     def forward(self, x):
    ...         return self.factor * x
    >>> Scale()(lucid.ones(2)).tolist(), list(Scale().state_dict())
    ([2.0, 2.0], ['factor'])
    """

    _version = 1

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        lookup.provide_for(cls)

    def __init__(self) -> None:
        super().__init__()
        self.training = True
        self._forward_pre_hooks: HookTable = {}
        self._forward_hooks: HookTable = {}
        self._backward_pre_hooks: HookTable = {}
        self._backward_hooks: HookTable = {}
        self._state_dict_pre_hooks: HookTable = {}
        self._state_dict_hooks: HookTable = {}
        self._load_state_dict_pre_hooks: HookTable = {}
        self._load_state_dict_post_hooks: HookTable = {}

    if TYPE_CHECKING:
        forward: Callable[..., Any]  # so that a subclass may give it any signature
    else:

        def forward(self, *args, **kwargs):
            """Compute the output. Call the module itself, not this method, so that hooks run."""
            raise NotImplementedError(f"{type(self).__name__} does not define forward()")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if _thread.observers:
            self._note_state()
        if (
            self._forward_pre_hooks
            or self._forward_hooks
            or self._backward_pre_hooks
            or self._backward_hooks
            or global_forward_pre_hooks
            or global_forward_hooks
        ):
            return call_with_hooks(self, args, kwargs)
        return self.forward(*args, **kwargs)

    def __copy__(self) -> Self:
        """Return a module with the same members and hooks, in tables of its own."""
        duplicate = object.__new__(type(self))
        duplicate.__dict__.update(self.__dict__)
        for name, value in vars(Module()).items():
            if isinstance(value, (dict, set)):
                duplicate.__dict__[name] = self.__dict__[name].copy()
        return duplicate

    def __getstate__(self) -> dict[str, Any]:
        with lucid.no_grad():  # a history cannot be copied
            derived = {hook.name: hook.current(self) for hook in derived_attributes(self)}
        own = {name: value for name, value in vars(self).items() if name not in lookup.TABLES}
        return own | derived

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)

    def _update_derived(self) -> None:
        for module in self.modules():
            for hook in derived_attributes(module):
                setattr(module, hook.name, hook.current(module))

    # Modes

    def train(self, mode: bool = True) -> Self:
        """Put this module and its descendants in training mode, or take them out of it."""
        if not isinstance(mode, bool):
            raise ValueError(f"train: mode must be True or False, got {mode!r}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """Switch dropout off and make norms use their running statistics: `train(False)`."""
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze or unfreeze every parameter."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the gradient of every parameter, or fill it with zeros."""
        for parameter in self.parameters():
            if set_to_none:
                parameter.grad = None
            elif parameter.grad is not None:
                parameter.grad = parameter.grad.detach().zero_()

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Call `fn` on every descendant and then on this module."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    # Devices and dtypes

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Replace the values of every parameter, gradient and buffer with `fn` of them.

        All are converted before any is replaced, so a refusal leaves the module as it was.
        Parameters keep their identity, and tied tensors stay tied.
        """
        parameters = list(self.parameters(recurse))
        with lucid.no_grad():
            values = [(old := p.data, fn(old)) for p in parameters]
            grads = [None if p.grad is None else fn(p.grad) for p in parameters]
        buffers = {
            id(buffer): fn(buffer.data if isinstance(buffer, Uninitialized) else buffer)
            for buffer in self.buffers(recurse)
        }
        for parameter, (old, new), grad in zip(parameters, values, grads, strict=True):
            if new is not old:
                parameter.grad = None
                parameter.data = new
                parameter.grad = grad
        for module in self.modules() if recurse else [self]:
            for name, buffer in module._buffers.items():
                if isinstance(buffer, Uninitialized):
                    buffer.data = buffers[id(buffer)]
                elif buffer is not None:
                    module._buffers[name] = buffers[id(buffer)]
        self._update_derived()
        return self

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Move the module in place, and cast its floating-point parameters and buffers.

        Takes what `Tensor.to` takes: a device, a dtype, both, or a tensor to match.
        """
        kwargs.pop("memory_format", None)  # a tensor's layout in memory is Lucid's own choice
        dtype: DType | None = kwargs.pop("dtype", None)
        device = kwargs.pop("device", None)
        kwargs.pop("non_blocking", None)
        if kwargs:
            raise TypeError(f"Module.to: unexpected argument {next(iter(kwargs))!r}")
        for argument in args:
            if isinstance(argument, Tensor):
                device, dtype = argument.device, argument.dtype
            elif isinstance(argument, DType):
                dtype = argument
            elif argument is not None and not isinstance(argument, bool):  # bool: non_blocking
                device = argument
        device = None if device is None else lucid.device(device)
        if dtype is not None and not (dtype.is_floating_point or dtype.is_complex):
            raise TypeError(f"Module.to: expected a floating-point or complex dtype, got {dtype}")

        def convert(tensor: Tensor) -> Tensor:
            inexact = tensor.is_floating_point() or tensor.is_complex()
            return tensor.to(device=device, dtype=dtype if inexact else None)

        return self._apply(convert)

    def to_empty(self, *, device: DeviceLike | None, recurse: bool = True) -> Self:
        """Move the module to `device` without copying its values."""
        return self._apply(lambda tensor: lucid.empty_like(tensor, device=device), recurse)

    def cpu(self) -> Self:
        """Move the module to "cpu"."""
        return self.to("cpu")

    def cuda(self, device: int | None = None) -> Self:
        """Move the module to "gpu"."""
        return self._apply(lambda tensor: tensor.cuda(device))

    def type(self, dst_type: DType) -> Self:
        """Cast every parameter and buffer, integer ones too."""
        return self._apply(lambda tensor: tensor.type(dst_type))

    def _cast_floats(self, dtype: DType) -> Self:
        return self._apply(lambda t: t.to(dtype) if t.is_floating_point() else t)

    def float(self) -> Self:
        """Cast the floating-point parameters and buffers to float32."""
        return self._cast_floats(lucid.float32)

    def double(self) -> Self:
        """Cast the floating-point parameters and buffers to float64."""
        return self._cast_floats(lucid.float64)

    def half(self) -> Self:
        """Cast the floating-point parameters and buffers to float16."""
        return self._cast_floats(lucid.float16)

    def bfloat16(self) -> Self:
        """Cast the floating-point parameters and buffers to bfloat16."""
        return self._cast_floats(lucid.bfloat16)

    def share_memory(self) -> Self:
        """Call `share_memory_` on every parameter and buffer."""
        return self._apply(lambda tensor: tensor.share_memory_())

    def compile(self, *args: Any, **kwargs: Any) -> None:
        """Do nothing. To capture a module or a step, use `lucid.compile`."""

    # State

    def state_dict(
        self, *, destination: Any = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """Return the parameters and persistent buffers by dotted name.

        The values share their storage with the module; `copy.deepcopy` takes a snapshot.
        """
        destination = OrderedDict() if destination is None else destination
        for hook in list(self._state_dict_pre_hooks.values()):
            hook(self, prefix, keep_vars)
        self._save_to_state_dict(destination, prefix, keep_vars)
        for name, child in self._modules.items():
            if child is not None:
                path = f"{prefix}{name}."
                child.state_dict(destination=destination, prefix=path, keep_vars=keep_vars)
        for hook in list(self._state_dict_hooks.values()):
            if hook(self, destination, prefix, {"version": self._version}) is not None:
                raise RuntimeError("a state_dict post-hook must edit in place and return None")
        return destination

    def load_state_dict(
        self, state_dict: Mapping[str, Any] | Module, strict: bool = True, assign: bool = False
    ) -> loading.IncompatibleKeys:
        """Copy in the values of `state_dict`, or with `assign` adopt its tensors.

        If anything does not fit, the error lists every mismatch and the module is unchanged.
        Without `strict`, missing and unexpected keys are only returned.
        """
        result = loading.load_state_dict(self, state_dict, strict, assign)
        self._update_derived()
        return result

    def get_extra_state(self) -> Any:
        """Override this and `set_extra_state` to keep any other object in the `state_dict`."""
        raise RuntimeError(f"{type(self).__name__} does not define get_extra_state()")

    def set_extra_state(self, state: Any) -> None:
        """Take back what `get_extra_state` gave."""
        raise RuntimeError(f"{type(self).__name__} does not define set_extra_state()")

    def _overrides(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(Module, method)

    def _own_state(self) -> dict[str, Tensor]:
        skipped = self._non_persistent_buffers_set
        members = [*self._parameters.items(), *self._buffers.items()]
        return {name: t for name, t in members if t is not None and name not in skipped}

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        for name, tensor in self._own_state().items():
            keep = keep_vars or isinstance(tensor, Uninitialized)
            destination[prefix + name] = tensor if keep else tensor.detach()
        if self._overrides("get_extra_state"):
            destination[prefix + loading.EXTRA_STATE] = self.get_extra_state()

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """Check this module's own entries. An override may edit `state_dict`, a copy, first."""
        lists = (missing_keys, unexpected_keys, error_msgs)
        for hook in list(self._load_state_dict_pre_hooks.values()):
            hook(self, state_dict, prefix, local_metadata, strict, *lists)
        loading.stage(self, state_dict, prefix, local_metadata, *lists)

    # Hooks. Each method returns a handle whose `remove()` takes the hook off again.

    def register_forward_pre_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> HookHandle:
        """Call `hook(module, args[, kwargs])` before `forward`; it may return new arguments."""
        return HookHandle(self._forward_pre_hooks, hook, prepend=prepend, with_kwargs=with_kwargs)

    def register_forward_hook(
        self,
        hook: Hook,
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> HookHandle:
        """Call `hook(module, args[, kwargs], output)` after `forward`; it may return an output."""
        options = {"prepend": prepend, "with_kwargs": with_kwargs, "always_call": always_call}
        return HookHandle(self._forward_hooks, hook, **options)

    def register_full_backward_pre_hook(self, hook: Hook, prepend: bool = False) -> HookHandle:
        """Call `hook(module, grad_output)` in backward; it may return a new `grad_output`."""
        return HookHandle(self._backward_pre_hooks, hook, prepend=prepend)

    def register_full_backward_hook(self, hook: Hook, prepend: bool = False) -> HookHandle:
        """Call `hook(module, grad_input, grad_output)` in backward; it may replace `grad_input`.

        Both are tuples, with an entry for each positional argument or output.
        """
        return HookHandle(self._backward_hooks, hook, prepend=prepend)

    def register_backward_hook(self, hook: Hook) -> HookHandle:
        """The older name of `register_full_backward_hook`."""
        return self.register_full_backward_hook(hook)

    def register_state_dict_pre_hook(self, hook: Hook) -> HookHandle:
        """Call `hook(module, prefix, keep_vars)` before `state_dict` reads this module."""
        return HookHandle(self._state_dict_pre_hooks, hook)

    def register_state_dict_post_hook(self, hook: Hook) -> HookHandle:
        """Call `hook(module, state_dict, prefix, local_metadata)`, which may edit the state."""
        return HookHandle(self._state_dict_hooks, hook)

    def register_load_state_dict_pre_hook(self, hook: Hook) -> HookHandle:
        """Call `hook(module, state_dict, prefix, local_metadata, strict, missing_keys,
        unexpected_keys, error_msgs)` before loading. It may edit `state_dict`, a copy."""
        return HookHandle(self._load_state_dict_pre_hooks, hook)

    def _register_state_dict_hook(self, hook: Hook) -> HookHandle:
        """As `register_state_dict_post_hook`, but the hook may return the state to use."""
        return HookHandle(self._state_dict_hooks, partial(_in_place, hook))

    def _register_load_state_dict_pre_hook(
        self, hook: Hook, with_module: bool = False
    ) -> HookHandle:
        """As `register_load_state_dict_pre_hook`, but the hook gets the module only if asked."""
        return self.register_load_state_dict_pre_hook(
            hook if with_module else partial(_without_module, hook)
        )

    def register_load_state_dict_post_hook(self, hook: Hook) -> HookHandle:
        """Call `hook(module, incompatible_keys)` after loading. It may edit the two lists."""
        return HookHandle(self._load_state_dict_post_hooks, hook)

    # Printing

    def extra_repr(self) -> str:
        """Return the settings that `repr` shows between the brackets."""
        return ""

    def _get_name(self) -> str:
        return type(self).__name__

    def _child_reprs(self) -> list[tuple[str, str]]:
        return [(name, repr(child)) for name, child in self._modules.items()]

    def __repr__(self) -> str:
        lines = self.extra_repr().splitlines()
        children = [f"({name}): {text}" for name, text in self._child_reprs()]
        if len(lines) <= 1 and not children:
            return f"{self._get_name()}({''.join(lines)})"
        body = "\n".join(lines + children).replace("\n", "\n  ")
        return f"{self._get_name()}(\n  {body}\n)"


def _in_place(hook: Hook, module: Module, state: dict[str, Any], *rest: Any) -> None:
    if (found := hook(module, state, *rest)) is not None and found is not state:
        state.clear()
        state.update(found)


def _without_module(hook: Hook, module: Module, *rest: Any) -> None:
    hook(*rest)
