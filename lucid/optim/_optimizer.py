"""The base class of the optimizers: parameter groups, state and hooks."""

from __future__ import annotations

import copy
import functools
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import lucid
from lucid._backend.dtypes import HALVES, DType
from lucid._hook_table import Hook, HookHandle, HookTable
from lucid._tensor import Tensor

__all__ = ["Optimizer"]

Group = dict[str, Any]
Params = Iterable[Tensor] | Iterable[Group] | Iterable[tuple[str, Tensor]]


class _Required:
    """The default of an option that every parameter group must set."""

    def __repr__(self) -> str:
        return "<required parameter>"


required = _Required()


def wide_dtype(parameter: Tensor) -> DType:
    """Return the dtype of a parameter's state: its own, but at least float32."""
    return lucid.float32 if parameter.dtype in HALVES else parameter.dtype


def _with_step_hooks(step: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(step)
    def hooked(self: Optimizer, *args: Any, **kwargs: Any) -> Any:
        # Only the outermost `step` runs the hooks, not one that is reached through `super()`.
        if not (self._step_pre_hooks or self._step_post_hooks) or type(self).step is not hooked:
            return step(self, *args, **kwargs)
        args = (self, *args)
        for hook in list(self._step_pre_hooks.values()):
            if (replacement := hook(self, args, kwargs)) is not None:
                args, kwargs = replacement
        result = step(*args, **kwargs)
        for hook in list(self._step_post_hooks.values()):
            hook(self, args, kwargs)
        return result

    return hooked


class Optimizer:
    """Updates parameters from their gradients. A subclass defines `step`.

    `params` yields tensors, (name, tensor) pairs, or dicts that each hold "params" and options
    that differ from `defaults`. Options may be changed between steps, in `param_groups`.
    """

    _HOOK_TABLES = (
        "_step_pre_hooks", "_step_post_hooks", "_state_dict_pre_hooks", "_state_dict_post_hooks",
        "_load_state_dict_pre_hooks", "_load_state_dict_post_hooks",
    )  # fmt: skip
    # Shared and always empty, until the first hook gives the instance a table of its own.
    _step_pre_hooks: HookTable = {}  # noqa: RUF012
    _step_post_hooks = _state_dict_pre_hooks = _state_dict_post_hooks = _step_pre_hooks
    _load_state_dict_pre_hooks = _load_state_dict_post_hooks = _step_pre_hooks

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "step" in vars(cls):
            cls.step = _with_step_hooks(cls.step)  # type: ignore[method-assign]

    def __init__(self, params: Params, defaults: Group) -> None:
        name = type(self).__name__
        if isinstance(params, (Tensor, set)) or not isinstance(params, Iterable):
            raise TypeError(
                f"{name}: expected an ordered iterable of tensors or dicts, such as "
                f"model.parameters(), got a {type(params).__name__}"
            )
        self.defaults = defaults
        self.state = defaultdict(dict)
        self.param_groups: list[Group] = []
        groups: list[Any] = list(params)
        if not groups:
            raise ValueError(f"{name}: got no parameters. A generator can be used only once.")
        for group in groups if isinstance(groups[0], dict) else [{"params": groups}]:
            self.add_param_group(group)

    # A property, so that `lucid.compile` can tell whether a call reads it.
    @property
    def state(self) -> defaultdict[Tensor, Any]:
        """What it keeps for each parameter."""
        try:
            return self.__dict__["state"]
        except KeyError:
            raise AttributeError(f"{type(self).__name__} has no attribute 'state'") from None

    @state.setter
    def state(self, state: defaultdict[Tensor, Any]) -> None:
        self.__dict__["state"] = state

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters once. `closure` recomputes the loss, which is returned."""
        raise NotImplementedError(f"{type(self).__name__} does not define step()")

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the gradient of every parameter, or fill it with zeros."""
        for group in self.param_groups:
            for parameter in group["params"]:
                if set_to_none:
                    parameter.grad = None
                elif parameter.grad is not None:
                    parameter.grad = parameter.grad.detach().zero_()

    # Parameter groups

    def add_param_group(self, param_group: Group) -> None:
        """Add parameters, with options of their own, as when unfreezing part of a model."""
        name = type(self).__name__
        if not isinstance(param_group, dict) or "params" not in param_group:
            raise TypeError(f"{name}: a parameter group must be a dict with the key 'params'")
        entries = self._read_entries(param_group["params"])
        for option, default in self.defaults.items():
            if default is required and option not in param_group:
                raise ValueError(f"{name}: a parameter group does not set {option!r}")
        self._check_group(self.defaults | param_group | entries)
        param_group.update(self.defaults | param_group | entries)
        self.param_groups.append(param_group)

    def _read_entries(self, given: Any) -> Group:
        """Return the "params", and any "param_names", of a new group."""
        name = type(self).__name__
        if isinstance(given, set):
            raise TypeError(f"{name}: the order of a set changes from run to run. Pass a list.")
        taken = {id(parameter) for group in self.param_groups for parameter in group["params"]}
        found: dict[int, tuple[str | None, Tensor]] = {}
        for entry in [given] if isinstance(given, Tensor) else given:
            label, parameter = entry if isinstance(entry, tuple) else (None, entry)
            if not isinstance(parameter, Tensor):
                raise TypeError(f"{name}: can optimize only tensors, got {type(entry).__name__}")
            if not parameter.is_leaf and not parameter.keep_grad:
                raise ValueError(
                    f"{name}: cannot optimize a tensor that was computed from others, since it "
                    "gets no .grad. Use tensor.detach().requires_grad_()."
                )
            if id(parameter) in taken:
                raise ValueError(f"{name}: a parameter appears in more than one group")
            if id(parameter) in found:
                warnings.warn(f"{name}: a parameter is listed twice; it will be updated once")
            found.setdefault(id(parameter), (label, parameter))
        labels = [label for label, _ in found.values() if label is not None]
        if 0 < len(labels) < len(found):
            raise ValueError(f"{name}: either all parameters of a group have names, or none")
        entries: Group = {"params": [parameter for _, parameter in found.values()]}
        return entries | {"param_names": labels} if labels else entries

    def _check_group(self, group: Group) -> None:
        """Raise if a new or loaded group has an option that is out of range."""

    # Saving and resuming

    def state_dict(self) -> dict[str, Any]:
        """Return the options and the state, with each parameter replaced by its number.

        The tensors share their storage with the optimizer; `copy.deepcopy` takes a snapshot.
        """
        for hook in list(self._state_dict_pre_hooks.values()):
            hook(self)
        numbers: dict[int, int] = {}
        groups = []
        for group in self.param_groups:
            listed = [numbers.setdefault(id(p), len(numbers)) for p in group["params"]]
            groups.append(group | {"params": listed})
        state = {
            numbers[id(key)] if isinstance(key, Tensor) else key: copy.copy(value)
            for key, value in self.state.items()
            if not isinstance(key, Tensor) or id(key) in numbers
        }
        result = {"state": state, "param_groups": groups}
        for hook in list(self._state_dict_post_hooks.values()):
            result = hook(self, result) or result
        return result

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take a copy of saved options and state, or raise and change nothing."""
        state_dict = dict(state_dict)
        for hook in list(self._load_state_dict_pre_hooks.values()):
            state_dict = hook(self, state_dict) or state_dict
        call = f"{type(self).__name__}.load_state_dict"
        if not {"state", "param_groups"} <= state_dict.keys():
            raise ValueError(
                f"{call}: expected the keys 'state' and 'param_groups', got {list(state_dict)[:5]}"
            )
        saved_groups = copy.deepcopy(state_dict["param_groups"])
        saved_sizes = [len(group["params"]) for group in saved_groups]
        sizes = [len(group["params"]) for group in self.param_groups]
        if saved_sizes != sizes:
            raise ValueError(
                f"{call}: the state has groups of {saved_sizes} parameters, the optimizer {sizes}"
            )
        parameters: dict[int, Tensor] = {}
        groups = []
        for saved, own in zip(saved_groups, self.param_groups, strict=True):
            parameters.update(zip(saved["params"], own["params"], strict=True))
            names = {"param_names": own["param_names"]} if "param_names" in own else {}
            groups.append(self.defaults | names | saved | {"params": own["params"]})
            self._check_group(groups[-1])
        state: defaultdict[Any, Any] = defaultdict(dict)
        for key, value in state_dict["state"].items():
            if key in parameters:
                state[parameters[key]] = self._restore_state(parameters[key], value)
            else:
                state[key] = copy.deepcopy(value)
        self.__setstate__({"state": state, "param_groups": groups})
        for hook in list(self._load_state_dict_post_hooks.values()):
            hook(self)

    def _restore_state(self, parameter: Tensor, saved: Any) -> Any:
        """Copy one parameter's saved state to its device and, where it is floating, its dtype."""
        if isinstance(saved, Mapping):
            return {
                key: copy.deepcopy(value)
                if key == "step"
                else self._restore_state(parameter, value)
                for key, value in saved.items()
            }
        if type(saved) in (list, tuple):
            return type(saved)(self._restore_state(parameter, value) for value in saved)
        if not isinstance(saved, Tensor):
            return copy.deepcopy(saved)
        dtype = saved.dtype
        if dtype.is_floating_point and parameter.is_floating_point() and dtype != parameter.dtype:
            dtype = wide_dtype(parameter)
        return saved.detach().to(device=parameter.device, dtype=dtype).clone()

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in self._HOOK_TABLES}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)

    # Hooks. Each method returns a handle whose `remove()` takes the hook off again.

    def _add_hook(self, table: str, hook: Hook, prepend: bool = False) -> HookHandle:
        return HookHandle(self.__dict__.setdefault(table, {}), hook, prepend=prepend)

    def register_step_pre_hook(self, hook: Hook) -> HookHandle:
        """Call `hook(optimizer, args, kwargs)` before each step; it may return (args, kwargs)."""
        return self._add_hook("_step_pre_hooks", hook)

    def register_step_post_hook(self, hook: Hook) -> HookHandle:
        """Call `hook(optimizer, args, kwargs)` after each step."""
        return self._add_hook("_step_post_hooks", hook)

    def register_state_dict_pre_hook(self, hook: Hook, prepend: bool = False) -> HookHandle:
        """Call `hook(optimizer)` before `state_dict`."""
        return self._add_hook("_state_dict_pre_hooks", hook, prepend)

    def register_state_dict_post_hook(self, hook: Hook, prepend: bool = False) -> HookHandle:
        """Call `hook(optimizer, state_dict)` after `state_dict`; it may return another."""
        return self._add_hook("_state_dict_post_hooks", hook, prepend)

    def register_load_state_dict_pre_hook(self, hook: Hook, prepend: bool = False) -> HookHandle:
        """Call `hook(optimizer, state_dict)` before loading; it may return another to load."""
        return self._add_hook("_load_state_dict_pre_hooks", hook, prepend)

    def register_load_state_dict_post_hook(self, hook: Hook, prepend: bool = False) -> HookHandle:
        """Call `hook(optimizer)` after loading."""
        return self._add_hook("_load_state_dict_post_hooks", hook, prepend)

    def __repr__(self) -> str:
        blocks = []
        for i, group in enumerate(self.param_groups):
            options = [f"    {key}: {group[key]}\n" for key in sorted(group) if key != "params"]
            blocks.append(f"\nParameter Group {i}\n{''.join(options)}")
        return f"{type(self).__name__} ({''.join(blocks)})"
