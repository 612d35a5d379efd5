"""Values nested in tuples, lists and mappings, which are the branches of a tree."""

import copy
import functools
from collections import UserDict
from collections.abc import Callable, Iterable, Mapping
from typing import Any


def children(tree: Any) -> Iterable[Any] | None:
    """Return what a branch holds, or None for a leaf."""
    if isinstance(tree, (tuple, list)):
        return tree
    return tree.values() if isinstance(tree, (dict, Mapping)) else None


def rebuilt(branch: Any, items: Iterable[Any]) -> Any:
    """Return a branch like `branch` that holds `items`. An unknown mapping becomes a dict."""
    if type(branch) is dict:
        return dict(zip(branch, items, strict=True))
    if type(branch) is tuple or not isinstance(branch, Mapping):
        return getattr(branch, "_make", type(branch))(items)
    twin: Any = copy.copy(branch) if isinstance(branch, dict | UserDict) else {}
    for key, item in zip(branch, items, strict=True):
        twin[key] = item
    return twin


def leaves(tree: Any, of: Any = object) -> list[Any]:
    """List the leaves that are instances of `of`, in order."""
    return _gathered((tree,), of, [])


def _gathered(items: Iterable[Any], of: Any, found: list[Any]) -> list[Any]:
    for item in items:
        if _may_branch(type(item)) and (inner := children(item)) is not None:
            _gathered(inner, of, found)
        elif isinstance(item, of):
            found.append(item)
    return found


_may_branch: Callable[[type], bool] = functools.lru_cache(256)(
    lambda cls: hasattr(cls, "keys") or issubclass(cls, (tuple, list))
)


def mapped(change: Callable[[Any], Any], tree: Any, of: Any = object) -> Any:
    """Return a tree of the same form, with `change` applied to the instances of `of`."""
    if not _may_branch(type(tree)) or (items := children(tree)) is None:
        return change(tree) if isinstance(tree, of) else tree
    return rebuilt(tree, [mapped(change, item, of) for item in items])


def refilled(tree: Any, values: Iterable[Any], of: Any = object) -> Any:
    """Undo `leaves`: return a tree of the same form that holds `values`."""
    remaining = iter(values)
    return mapped(lambda _: next(remaining), tree, of)
