"""What happens when NumPy is called on a tensor.

A function with a handler in `HANDLERS` gives tracked tensors. Any other runs on the values, and
raises if that would lose a gradient.
"""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from lucid._tensor.base import Tensor
from lucid._tensor.construction import copied
from lucid._tensor.writes import assign
from lucid._tree import leaves, mapped

#: By NumPy function, or by `(ufunc, method)`. A handler has NumPy's signature but for `out`, and
#: returns `NotImplemented` for arguments that it cannot honour. `lucid._numpy` fills it in.
HANDLERS: dict[Any, Callable[..., Any]] = {}

# These count or export, so no gradient is expected of their floating-point results.
_READERS = {
    np.histogram, np.histogram2d, np.histogramdd, np.histogram_bin_edges, np.save, np.savetxt,
    np.savez, np.savez_compressed,
}  # fmt: skip
# These write to their first argument, which has this name.
_WRITERS: dict[Any, str] = {
    np.copyto: "dst", np.fill_diagonal: "a", np.place: "arr", np.put: "a",
    np.put_along_axis: "arr", np.putmask: "a",
}  # fmt: skip


@functools.cache
def _handlers() -> dict[Any, Callable[..., Any]]:
    importlib.import_module("lucid._numpy")
    return HANDLERS


def dispatch(key: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Carry out a call of a NumPy function, or of a method of a ufunc, that involves tensors."""
    handler, out = _handlers().get(key), kwargs.get("out")
    out = out[0] if type(out) is tuple and len(out) == 1 else out
    if handler is not None and (out is None or isinstance(out, Tensor)):
        result = handler(*args, **{name: kwargs[name] for name in kwargs if name != "out"})
        if result is not NotImplemented:
            return result if out is None else _stored(_name(key), out, result)
    return on_values(key, args, kwargs)


def _stored(name: str, out: Tensor, result: Tensor) -> Tensor:
    if result.dtype._kind > out.dtype._kind:
        raise TypeError(f"{name}: a {result.dtype} result cannot be stored in {out.dtype}")
    return assign(out, result, name)


def _name(key: Any) -> str:
    if type(key) is tuple:
        return f"{key[0].__name__}.{key[1]}".removesuffix(".__call__")
    return f"{key.__module__}.{key.__name__}"


def on_values(key: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Let NumPy itself run on the values. It sees no tensor's memory as writable."""
    function = getattr(*key) if type(key) is tuple else key
    targets = [out for out in leaves(kwargs.get("out")) if out is not None]
    if key in _WRITERS or (type(key) is tuple and key[1] == "at"):
        targets.append(args[0] if args else kwargs[_WRITERS[key]])
    tracked = key not in _READERS and any(
        isinstance(x, Tensor) and x._varies for x in leaves([args, *kwargs.values()])
    )
    if tracked:
        _refuse_floats(key, targets)
    copies = {id(x): (x, x._host().copy()) for x in targets if isinstance(x, Tensor)}

    def values(x: Any) -> Any:
        if not isinstance(x, Tensor):
            return x
        if id(x) in copies:
            return copies[id(x)][1]
        view = x._host().view()
        view.flags.writeable = False
        return view

    result = function(*mapped(values, args), **{k: mapped(values, v) for k, v in kwargs.items()})
    if tracked:
        _refuse_floats(key, leaves(result))
    for tensor, written in copies.values():
        assign(tensor, copied(written), _name(key))
    if not copies:
        return result
    owners = {id(written): tensor for tensor, written in copies.values()}
    return mapped(lambda part: owners.get(id(part), part), result)


def _refuse_floats(key: Any, results: list[Any]) -> None:
    for result in results:
        if isinstance(result, Tensor):
            kind = result.dtype.numpy.kind
        elif isinstance(result, np.ndarray | np.generic | float | complex):
            kind = np.asarray(result).dtype.kind
        else:
            continue
        if kind in "fcVO":
            call = "has no gradient with these arguments" if key in HANDLERS else "has no gradient"
            raise TypeError(
                f"{_name(key)} {call}, but got a tensor that requires grad. Use Lucid's own "
                "functions and no NumPy array as the target, or pass tensor.detach()."
            )
