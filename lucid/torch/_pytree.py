"""`torch.utils._pytree`: values nested in containers, of which a program may register more."""

from __future__ import annotations

import functools
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

__all__ = [
    "SUPPORTED_NODES", "Context", "GetAttrKey", "LeafSpec", "MappingKey", "PyTree", "SequenceKey",
    "TreeSpec", "_dict_flatten", "_dict_flatten_with_keys", "_dict_unflatten", "_get_node_type",
    "_register_pytree_node", "register_pytree_node", "tree_all", "tree_any", "tree_flatten",
    "tree_iter", "tree_leaves", "tree_map", "tree_map_", "tree_map_only", "tree_structure",
    "tree_unflatten",
]  # fmt: skip

PyTree = Context = Any
_IsLeaf = Callable[[Any], bool] | None


class _Node(NamedTuple):
    type: Any
    flatten_fn: Callable[[Any], tuple[list[Any], Any]]
    unflatten_fn: Callable[[Iterable[Any], Any], Any]
    flatten_with_keys_fn: Any = None


class SequenceKey(NamedTuple):
    idx: int


class MappingKey(NamedTuple):
    key: Any


class GetAttrKey(NamedTuple):
    name: str


SUPPORTED_NODES: dict[Any, _Node] = {}


def register_pytree_node(
    cls: Any,
    flatten_fn: Any,
    unflatten_fn: Any,
    *,
    serialized_type_name: str | None = None,
    to_dumpable_context: Any = None,
    from_dumpable_context: Any = None,
    flatten_with_keys_fn: Any = None,
) -> None:
    """Make `cls` a container. `flatten_fn(x)` gives its children and a context, from which
    `unflatten_fn(children, context)` rebuilds it. The other arguments serve only exporters."""
    if cls in SUPPORTED_NODES:
        raise ValueError(f"{cls} is already registered as pytree node.")
    SUPPORTED_NODES[cls] = _Node(cls, flatten_fn, unflatten_fn, flatten_with_keys_fn)


_register_pytree_node = register_pytree_node


def _dict_flatten(d: Any) -> tuple[list[Any], Any]:
    return list(d.values()), list(d)


def _dict_flatten_with_keys(d: Any) -> tuple[list[Any], Any]:
    return [(MappingKey(key), value) for key, value in d.items()], list(d)


def _dict_unflatten(values: Iterable[Any], context: Any) -> dict[Any, Any]:
    return dict(zip(context, values, strict=True))


for _node in [
    (tuple, lambda x: (list(x), None), lambda values, _: tuple(values)),
    (list, lambda x: (list(x), None), lambda values, _: list(values)),
    (NamedTuple, lambda x: (list(x), type(x)), lambda values, cls: cls(*values)),
    (deque, lambda x: (list(x), x.maxlen), deque),
    (dict, _dict_flatten, _dict_unflatten),
    (OrderedDict, _dict_flatten, lambda *both: OrderedDict(_dict_unflatten(*both))),
    (
        defaultdict,
        lambda x: (list(x.values()), [x.default_factory, list(x)]),
        lambda values, context: defaultdict(context[0], _dict_unflatten(values, context[1])),
    ),
]:
    register_pytree_node(*_node)


def _get_node_type(tree: Any) -> Any:
    is_named = isinstance(tree, tuple) and hasattr(tree, "_fields")
    return NamedTuple if is_named and type(tree) not in SUPPORTED_NODES else type(tree)


@dataclass
class TreeSpec:
    """The form of a tree, without its leaves."""

    type: Any
    context: Any
    children_specs: list[TreeSpec] = field(default_factory=list)

    def is_leaf(self) -> bool:
        return self.type is None

    def children(self) -> list[TreeSpec]:
        return list(self.children_specs)

    @property
    def num_children(self) -> int:
        return len(self.children_specs)

    @functools.cached_property
    def num_leaves(self) -> int:
        return 1 if self.is_leaf() else sum(child.num_leaves for child in self.children_specs)

    def unflatten(self, leaves: Iterable[Any]) -> Any:
        if len(leaves := list(leaves)) != self.num_leaves:
            raise ValueError(f"unflatten: expected {self.num_leaves} leaves, got {len(leaves)}")
        return self._built(iter(leaves))

    def _built(self, leaves: Any) -> Any:
        if self.is_leaf():
            return next(leaves)
        children = [child._built(leaves) for child in self.children_specs]
        return SUPPORTED_NODES[self.type].unflatten_fn(children, self.context)

    def flatten_up_to(self, tree: Any) -> list[Any]:
        """List the parts of `tree` that stand where this form has leaves."""
        if self.is_leaf():
            return [tree]
        kind = _get_node_type(tree)
        if {kind, self.type} <= {dict, OrderedDict} and tree.keys() == set(self.context):
            children = [tree[key] for key in self.context]
        else:
            children, context = (
                SUPPORTED_NODES[kind].flatten_fn(tree) if kind is self.type else ([], 0)
            )
            if (kind, context, len(children)) != (self.type, self.context, self.num_children):
                raise ValueError(f"the trees differ in form: {tree!r} does not fit {self}")
        pairs = zip(self.children_specs, children, strict=True)
        return [leaf for spec, child in pairs for leaf in spec.flatten_up_to(child)]


class LeafSpec(TreeSpec):
    """The form of a leaf."""

    def __init__(self) -> None:
        super().__init__(None, None)


def tree_flatten(tree: Any, is_leaf: _IsLeaf = None) -> tuple[list[Any], TreeSpec]:
    """Return the leaves in order, and the form of the tree."""
    leaves: list[Any] = []
    return leaves, _form(tree, is_leaf, leaves)


def _form(tree: Any, is_leaf: _IsLeaf, leaves: list[Any]) -> TreeSpec:
    node = None if is_leaf and is_leaf(tree) else SUPPORTED_NODES.get(_get_node_type(tree))
    if node is None:
        leaves.append(tree)
        return LeafSpec()
    children, context = node.flatten_fn(tree)
    return TreeSpec(node.type, context, [_form(child, is_leaf, leaves) for child in children])


def tree_unflatten(leaves: Iterable[Any], treespec: TreeSpec) -> Any:
    """Undo `tree_flatten`."""
    return treespec.unflatten(leaves)


def tree_leaves(tree: Any, is_leaf: _IsLeaf = None) -> list[Any]:
    return tree_flatten(tree, is_leaf)[0]


def tree_iter(tree: Any, is_leaf: _IsLeaf = None) -> Iterable[Any]:
    return iter(tree_leaves(tree, is_leaf))


def tree_structure(tree: Any, is_leaf: _IsLeaf = None) -> TreeSpec:
    return tree_flatten(tree, is_leaf)[1]


def tree_map(func: Callable[..., Any], tree: Any, *rests: Any, is_leaf: _IsLeaf = None) -> Any:
    """Return a tree of `func` of each leaf, and of the leaves in the same place in `rests`."""
    leaves, spec = tree_flatten(tree, is_leaf)
    return spec.unflatten(map(func, leaves, *map(spec.flatten_up_to, rests)))


def tree_map_(func: Callable[..., Any], tree: Any, *rests: Any, is_leaf: _IsLeaf = None) -> Any:
    """As `tree_map`, for the effects of `func`. Return `tree` itself."""
    tree_map(func, tree, *rests, is_leaf=is_leaf)
    return tree


def tree_map_only(kind: Any, /, func: Any, tree: Any, is_leaf: _IsLeaf = None) -> Any:
    """As `tree_map`, for the leaves that are of some types, or that pass a test."""
    is_test = callable(kind) and not isinstance(kind, type)

    def change(leaf: Any) -> Any:
        return func(leaf) if (kind(leaf) if is_test else isinstance(leaf, kind)) else leaf

    return tree_map(change, tree, is_leaf=is_leaf)


def tree_all(pred: Callable[[Any], bool], tree: Any, is_leaf: _IsLeaf = None) -> bool:
    return all(map(pred, tree_leaves(tree, is_leaf)))


def tree_any(pred: Callable[[Any], bool], tree: Any, is_leaf: _IsLeaf = None) -> bool:
    return any(map(pred, tree_leaves(tree, is_leaf)))
