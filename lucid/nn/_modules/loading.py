"""`load_state_dict` as a transaction: either every entry is written, or none is."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import lucid
from lucid._tensor import Tensor
from lucid.nn._parameter import Parameter, Uninitialized

if TYPE_CHECKING:
    from lucid.nn._modules.module import Module

EXTRA_STATE = "_extra_state"


class IncompatibleKeys(NamedTuple):
    """The keys that the module has and the state lacks, and the other way round."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not self.missing_keys and not self.unexpected_keys:
            return "<All keys matched successfully>"
        return f"IncompatibleKeys(missing_keys={self[0]}, unexpected_keys={self[1]})"


@dataclass
class _Write:
    """One checked entry of a state_dict, not yet written."""

    module: Module
    name: str
    value: Any
    assign: bool

    def _target(self) -> Any:
        """Return the tensor itself, whatever the module's `__getattr__` would make of it."""
        return vars(self.module)[self.name]

    def commit(self) -> None:
        if self.name == EXTRA_STATE:
            self.module.set_extra_state(self.value)
            return
        target, value = self._target(), self.value
        if self.assign:
            if isinstance(target, Parameter):
                value = value if isinstance(value, Parameter) else Parameter(value, False)
                value.requires_grad = target.requires_grad
            setattr(self.module, self.name, value)
            return
        if isinstance(target, Uninitialized):
            target.materialize(value.shape)
        if target.is_meta and not value.is_meta:
            warnings.warn(
                "load_state_dict: a tensor on 'meta' cannot hold values, so it stays empty. "
                "Pass assign=True to adopt the tensors of the state."
            )
        target.copy_(value.to(device=target.device, dtype=target.dtype).reshape(target.shape))

    def prepare_undo(self) -> Callable[[], object]:
        if self.name == EXTRA_STATE:
            state = copy.deepcopy(self.module.get_extra_state())
            return partial(self.module.set_extra_state, state)
        target = self._target()
        if self.assign:
            return partial(setattr, self.module, self.name, target)
        if not isinstance(target, Uninitialized):
            return partial(target.copy_, target.clone())
        placeholder, placeholder_type = target.data, type(target)

        def dematerialize() -> None:
            target.data = placeholder
            target.__class__ = placeholder_type

        return dematerialize


class _Transaction:
    """Holds writes back until all are checked.

    User code that runs during a load expects to find the new values in place. With any such
    code, writes happen at once (`eager`), and copies of the old values are kept to undo them.
    """

    def __init__(self, eager: bool) -> None:
        self.eager = eager
        self._waiting: list[_Write] = []
        self._undos: list[Callable[[], object]] = []

    def add(self, write: _Write) -> None:
        self._waiting.append(write)
        if self.eager:
            with lucid.no_grad():
                self._undos.append(write.prepare_undo())
            self.commit()

    def commit(self) -> None:
        waiting, self._waiting = self._waiting, []
        with lucid.no_grad():
            for write in waiting:
                write.commit()

    def roll_back(self) -> None:
        with lucid.no_grad():
            for undo in reversed(self._undos):
                undo()


def _runs_user_code(module: Module) -> bool:
    overridden = not module._load_from_state_dict.__module__.startswith("lucid.")
    hooked = bool(module._load_state_dict_post_hooks)
    return overridden or hooked or module._overrides("set_extra_state")


def _mismatch(target: Tensor, value: object, assign: bool) -> str | None:
    if not isinstance(value, Tensor):
        return f"expected a tensor, got {type(value).__name__}"
    if isinstance(value, Uninitialized):
        return "the state holds an uninitialized tensor"
    if value.is_meta and not (assign or target.is_meta):
        return "the state's tensor is on 'meta', and has no values"
    if not isinstance(target, Uninitialized):
        given, wanted = tuple(value.shape), tuple(target.shape)
        if given != wanted and (given, wanted) != ((1,), ()):  # old files hold scalars as (1,)
            return f"size mismatch, the state has shape {given} and the model {wanted}"
    loses_values = value.is_complex() and not target.is_complex() and not assign
    untrainable = assign and target.requires_grad
    untrainable = untrainable and not (value.is_floating_point() or value.is_complex())
    if loses_values or untrainable:
        return f"the state has dtype {value.dtype} and the model {target.dtype}"
    return None


def stage(
    module: Module,
    state: dict[str, Any],
    prefix: str,
    context: dict[str, Any],
    missing: list[str],
    unexpected: list[str],
    errors: list[str],
) -> None:
    """Check the entries of `module` itself, and add their writes to the transaction."""
    transaction = context.get("transaction") or _Transaction(eager=True)
    assign, own = context.get("assign_to_params_buffers", False), module._own_state()
    names = [*own, EXTRA_STATE] if module._overrides("set_extra_state") else list(own)
    for name in names:
        key = prefix + name
        if key not in state:
            missing.append(key)
            continue
        value = state[key]
        if name in own:
            if isinstance(value, np.ndarray):
                value = lucid.tensor(value, device="cpu")
            if isinstance(own[name], Uninitialized) and isinstance(value, Uninitialized):
                continue
            if problem := _mismatch(own[name], value, assign):
                errors.append(f"{key}: {problem}")
                continue
        transaction.add(_Write(module, name, value, assign))
    for key in state:
        if key.startswith(prefix):
            child, dot, _ = key[len(prefix) :].partition(".")
            if (module._modules.get(child) is None) if dot else (child not in names):
                unexpected.append(key)


def _visit(
    module: Module,
    state: dict[str, Any],
    prefix: str,
    context: dict[str, Any],
    keys: IncompatibleKeys,
    errors: list[str],
) -> None:
    """Stage the entries of a module and of its descendants."""
    metadata = context | {"version": module._version}
    module._load_from_state_dict(state, prefix, metadata, True, *keys, errors)
    for name, child in module._modules.items():
        if child is not None:
            path = f"{prefix}{name}."
            part = {key: value for key, value in state.items() if key.startswith(path)}
            _visit(child, part, path, context, keys, errors)
    for hook in list(module._load_state_dict_post_hooks.values()):
        hook(module, keys)


def load_state_dict(
    root: Module, state_dict: Mapping[str, Any] | Module, strict: bool, assign: bool
) -> IncompatibleKeys:
    """Load `state_dict` into `root`, or raise and leave `root` as it was."""
    if isinstance(state_dict, lucid.nn.Module):  # as a file of a whole model gives
        state_dict = state_dict.state_dict()
    if not isinstance(state_dict, Mapping):
        raise TypeError(f"load_state_dict: expected a mapping, got {type(state_dict).__name__}")
    if odd := [key for key in state_dict if not isinstance(key, str)]:
        raise TypeError(f"load_state_dict: keys must be strings, got {odd[0]!r}")
    keys = IncompatibleKeys([], [])
    errors: list[str] = []
    transaction = _Transaction(eager=any(map(_runs_user_code, root.modules())))
    context = {"assign_to_params_buffers": assign, "transaction": transaction}
    try:
        _visit(root, dict(state_dict), "", context, keys, errors)
        key_errors = [
            f"{label} key(s) in state_dict: {', '.join(map(repr, names))}"
            for label, names in zip(("Missing", "Unexpected"), keys, strict=True)
            if strict and names
        ]
        if key_errors or errors:
            title = (
                f"load_state_dict: the state does not fit {type(root).__name__}; nothing changed."
            )
            raise RuntimeError("\n  ".join([title, *key_errors, *errors]))
    except BaseException:
        transaction.roll_back()
        raise
    transaction.commit()
    return keys
