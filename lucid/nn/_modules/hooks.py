"""Calling a module that has hooks, and the hooks that apply to every module."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import lucid
from lucid._backend.gpu import mx
from lucid._backend.types import Array, Namespace
from lucid._graph import Operation
from lucid._hook_table import Hook, HookHandle, HookTable
from lucid._tensor import Tensor

if TYPE_CHECKING:
    from lucid.nn._modules.module import Module

__all__ = ["register_module_forward_hook", "register_module_forward_pre_hook"]

Gradients = tuple[Tensor | None, ...]

global_forward_hooks: HookTable = {}
global_forward_pre_hooks: HookTable = {}


def register_module_forward_pre_hook(hook: Hook) -> HookHandle:
    """Call `hook(module, args)` before the `forward` of every module."""
    return HookHandle(global_forward_pre_hooks, hook)


def register_module_forward_hook(
    hook: Hook, *, with_kwargs: bool = False, always_call: bool = False
) -> HookHandle:
    """Call `hook(module, args, output)` after the `forward` of every module."""
    return HookHandle(global_forward_hooks, hook, with_kwargs=with_kwargs, always_call=always_call)


class DerivedAttribute:
    """A forward pre-hook that computes the attribute `name` of a module from its members.

    Copying, converting or loading the module brings the attribute up to date as well.
    """

    name: str

    def current(self, module: Module) -> Tensor:
        """Return the attribute's value between calls, and change nothing."""
        raise NotImplementedError

    def __call__(self, module: Module, args: Any) -> None:
        raise NotImplementedError


def derived_attributes(module: Module) -> list[DerivedAttribute]:
    hooks = vars(module).get("_forward_pre_hooks", {}).values()
    return [hook for hook in hooks if isinstance(hook, DerivedAttribute)]


def derive(module: Module) -> None:
    """Compute a child's derived attributes, for a parent that reads them and never calls it."""
    if module._forward_pre_hooks:
        for hook in derived_attributes(module):
            hook(module, ())


def call_with_hooks(module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Run `module.forward` between its hooks."""
    pending = [*global_forward_hooks.items(), *module._forward_hooks.items()]
    output = None

    def run(handle: HookHandle, hook: Hook) -> Any:
        seen = (args, kwargs) if handle.with_kwargs else (args,)
        return hook(module, *seen, output)

    try:
        args, kwargs = _run_pre_hooks(module, args, kwargs)
        watcher = None
        if (module._backward_hooks or module._backward_pre_hooks) and lucid.is_grad_enabled():
            watcher = _BackwardWatcher(module)
            args = watcher.watch_inputs(args)
        output = module.forward(*args, **kwargs)
        while pending:
            if (replacement := run(*pending.pop(0))) is not None:
                output = replacement
        return watcher.watch_output(output) if watcher else output
    except BaseException:
        for handle, hook in pending:
            if handle.always_call:
                try:
                    run(handle, hook)
                except Exception as error:
                    warnings.warn(f"a forward hook raised {error!r} after the call had failed")
        raise


def _run_pre_hooks(
    module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    for handle, hook in [*global_forward_pre_hooks.items(), *module._forward_pre_hooks.items()]:
        result = hook(module, args, kwargs) if handle.with_kwargs else hook(module, args)
        if result is None:
            continue
        if not handle.with_kwargs:
            args = result if isinstance(result, tuple) else (result,)
        elif isinstance(result, tuple) and len(result) == 2:
            args, kwargs = result
        else:
            raise RuntimeError(
                "a forward pre-hook registered with_kwargs must return None or (args, kwargs), "
                f"got {type(result).__name__}"
            )
    return args, kwargs


class ModuleHook(Operation):
    """Copies its inputs, and hands their gradients, all at once, to a function."""

    saves, _linear = (), ...
    _runs_users_code = _calls_hooks = _is_transparent = True

    def __init__(self, on_gradients: Callable[[list[Tensor]], Gradients]) -> None:
        self.on_gradients = on_gradients

    def cpu(self, *arrays: Array) -> tuple[Array, ...]:
        return tuple(array.copy(order="K") for array in arrays)

    def gpu(self, *arrays: Array) -> tuple[Array, ...]:
        return tuple(mx.array(array) for array in arrays)

    def __grad__(self, xp: Namespace, grads: tuple[Array, ...]) -> tuple[Array, ...]:
        if isinstance(grads[0], Tensor):
            return self.on_gradients(list(grads))
        # Copies, because a hook may keep or change what it is given.
        results = self.on_gradients([Tensor._wrap(grad).clone() for grad in grads])
        return tuple(None if result is None else result._array for result in results)


def _is_tracked(value: object) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def _intercept(values: Sequence[Any], callback: Callable[[Gradients], Gradients]) -> list[Any]:
    """Return `values` such that `callback` may replace their gradients (None where untracked)."""
    count = len(values)
    tracked = [i for i, value in enumerate(values) if _is_tracked(value)]

    def on_gradients(grads: list[Tensor]) -> Gradients:
        by_position = dict(zip(tracked, grads, strict=True))
        results = callback(tuple(by_position.get(i) for i in range(count)))
        return tuple(results[i] for i in tracked)

    result = list(values)
    if tracked:
        copies = ModuleHook(on_gradients)(*(values[i] for i in tracked))
        for i, copy in zip(tracked, copies, strict=True):
            result[i] = copy
    return result


def _replace(grads: Gradients, results: Sequence[Tensor | None] | None) -> Gradients:
    """Return what a backward hook gave in place of `grads`, once it is known to fit."""
    if results is None:
        return grads
    if not isinstance(results, (tuple, list)) or len(results) != len(grads):
        raise RuntimeError(f"a backward hook must return None or a tuple of {len(grads)} gradients")
    for grad, result in zip(grads, results, strict=True):
        if grad is not None and result is not None and result.shape != grad.shape:
            raise RuntimeError(
                f"a backward hook replaced a gradient of shape {tuple(grad.shape)} "
                f"with one of shape {tuple(result.shape)}"
            )
    return tuple(results)


class _BackwardWatcher:
    """Runs a module's backward hooks for one call of it."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.pre_hooks = list(module._backward_pre_hooks.values())
        self.hooks = list(module._backward_hooks.values())
        self.grad_output: Gradients | None = None
        self.input_count = 0
        self.has_tracked_input = False

    def watch_inputs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        self.input_count = len(args)
        self.has_tracked_input = any(map(_is_tracked, args))
        return tuple(_intercept(args, self._at_inputs)) if self.hooks else args

    def watch_output(self, output: Any) -> Any:
        if isinstance(output, Tensor):
            return _intercept([output], self._at_outputs)[0]
        if isinstance(output, tuple):
            rebuild = getattr(output, "_make", tuple)  # named tuples keep their type
            return rebuild(_intercept(output, self._at_outputs))
        warnings.warn(
            f"{type(self.module).__name__} returned a {type(output).__name__}; backward hooks run "
            "only for modules that return a tensor or a tuple"
        )
        return output

    def _at_outputs(self, grads: Gradients) -> Gradients:
        for hook in self.pre_hooks:
            grads = _replace(grads, hook(self.module, grads))
        self.grad_output = grads if self.hooks else None
        if not self.has_tracked_input:
            self._at_inputs((None,) * self.input_count)
        return grads

    def _at_inputs(self, grads: Gradients) -> Gradients:
        grad_output, self.grad_output = self.grad_output, None
        if grad_output is not None:  # a second derivative can reach the inputs by another way
            for hook in self.hooks:
                grads = _replace(grads, hook(self.module, grads, grad_output))
        return grads
