"""The containers and objects around the tensors that a call returns, which each replay makes anew.

None of their classes' own code runs, because a recording holds all that it did.
"""

import collections
import functools
import types
from collections.abc import Callable, Container
from typing import Any

from lucid._compile.memory import Refused
from lucid._compile.objects import VALUES, is_native, own_table
from lucid._compile.steps import Hole
from lucid._compile.watching import is_lucid
from lucid._tensor import Tensor, records

_MAPPINGS = (dict, collections.OrderedDict, collections.defaultdict)


@functools.lru_cache(256)
def _base(cls: type) -> Any:
    """Return the class, written in C, that holds all of an instance's state but its attributes."""
    base = next(filter(is_native, cls.__mro__))
    is_inner = is_lucid(cls.__module__) and not cls.__module__.startswith("lucid.distributions")
    is_open = base in (tuple, list, object, types.SimpleNamespace, *_MAPPINGS)
    if not is_open or hasattr(cls, "__del__") or cls is object or (is_inner and base is object):
        raise Refused(f"it returns a {cls.__name__}")
    return base


def _copied(change: Callable[[Any], Any], value: Any) -> Any:
    cls: Any = type(value)
    if cls is tuple or cls is list:
        return cls(map(change, value))
    base = _base(cls)
    if base is tuple:
        made = tuple.__new__(cls, map(change, tuple.__iter__(value)))
    else:
        made = base.__new__(cls)
    if base is list:
        list.extend(made, map(change, list.__iter__(value)))
    for key, item in base.items(value) if base in _MAPPINGS else ():
        base.__setitem__(made, change(key), change(item))
    if own_table(value) is value:  # its items are its attributes
        object.__setattr__(made, "__dict__", made)
        return made
    for name, item in records.attributes(value).items() if cls is not dict else ():
        records.put(made, name, change(item))
    return made


def rebuilt(change: Callable[[Any], Any], kept: Container[int], result: Any) -> Any:
    """Copy a result, with `change` applied to tensors and holes. The ids of `kept` ones stay."""
    return _rebuilt(change, kept, {}, result)


def _rebuilt(change: Any, kept: Container[int], copies: dict[int, Any], value: Any) -> Any:
    if type(value) is Hole or isinstance(value, Tensor):
        return change(value)
    if (key := id(value)) in kept or isinstance(value, VALUES):
        return value
    if key not in copies:
        copies[key] = None
        copies[key] = _copied(functools.partial(_rebuilt, change, kept, copies), value)
    if copies[key] is None:
        raise Refused(
            f"it returns a {type(value).__name__} that it was given, or that holds itself"
        )
    return copies[key]


def tensors_in(result: Any, kept: set[int], given: list[Any]) -> list[Tensor]:
    """List the tensors of a result, or refuse one that a copy would differ from."""
    tensors: list[Tensor] = []
    copies = dict.fromkeys(map(id, given))
    _rebuilt(lambda x: tensors.append(x) or x, kept - copies.keys(), copies, result)  # type: ignore[func-returns-value]
    return tensors
