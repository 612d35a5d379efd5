"""Calling a module as a function of its parameters."""

from collections.abc import Mapping, Sequence
from typing import Any

from lucid._tensor import Tensor


def functional_call(
    module: Any,
    parameter_and_buffer_dicts: Mapping[str, Tensor] | Sequence[Mapping[str, Tensor]],
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Call a module with other tensors in place of some of its parameters and buffers.

    Tied weights stay tied if `tie_weights`. With `strict`, the names must cover them all.

    >>> layer = nn.Linear(1, 1, bias=False)
    >>> lucid.func.functional_call(layer, {"weight": lucid.tensor([[3.0]])}, lucid.ones(1))
    tensor([3.])
    """
    dicts = parameter_and_buffer_dicts
    values = {
        k: v for d in ([dicts] if isinstance(dicts, Mapping) else dicts) for k, v in d.items()
    }
    slots = {
        f"{prefix}.{key}" if prefix else key: (owner.__dict__, key, owner.__dict__[key])
        for prefix, owner in module.named_modules(remove_duplicate=False)
        for key in (*owner._parameter_names, *owner._buffer_names)
    }
    if unknown := sorted(values.keys() - slots.keys()):
        raise KeyError(f"functional_call: the module has no parameter or buffer {unknown}")
    if tie_weights:
        by_tensor: dict[int, Tensor] = {}
        for name, value in values.items():
            old = slots[name][2]
            if old is not None and by_tensor.setdefault(id(old), value) is not value:
                raise ValueError(
                    f"functional_call: {name!r} is tied to a name given another tensor"
                )
        values.update(
            {n: by_tensor[id(old)] for n, (_, _, old) in slots.items() if id(old) in by_tensor}
        )
    if strict and (
        missing := [n for n, s in slots.items() if n not in values and s[2] is not None]
    ):
        raise KeyError(f"functional_call: no tensors were given for {missing}")
    try:
        for name, value in values.items():
            slots[name][0][slots[name][1]] = value
        return module(*(args if isinstance(args, tuple) else (args,)), **(kwargs or {}))
    finally:
        for name in values:
            table, key, old = slots[name]
            table[key] = old
