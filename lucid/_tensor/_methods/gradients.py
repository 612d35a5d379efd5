"""Methods about a tensor's place in the graph, and its gradient."""

from __future__ import annotations

import inspect
import math
import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from lucid._backend.dtypes import is_inexact
from lucid._backend.wrapped import Wrapped, levels_of
from lucid._graph import Leaf, Node, write_log
from lucid._graph.modes import call_with, state
from lucid._graph.node import Watch
from lucid._hook_table import HookHandle
from lucid._ops.levels import Revalued, WithoutTangents
from lucid._tensor import aliasing
from lucid._tensor.base import Tensor, TensorBase, wrap
from lucid._tensor.recording import record
from lucid._tensor.storages import UntypedStorage

_NOT_A_LEAF = (
    "grad: this tensor was computed from others, so backward leaves its .grad as None. Call "
    ".retain_grad() on it first. To update a weight, write `w -= step` under no_grad, not "
    "`w = w - step`; to convert one, do so before requires_grad_()."
)


def _form(x: Tensor) -> tuple[Any, ...]:
    return x.shape, x.dtype, x.device


def _required_arguments(function: Callable[..., Any]) -> int:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # a built-in that does not say
        return 1
    return sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)


class GradientsMethods(TensorBase):
    __slots__ = ()

    #: The node of a leaf, kept while it is frozen so that its hooks and graphs survive.
    _frozen_leaf: Leaf | None = None

    @property
    def requires_grad(self: Tensor) -> bool:
        """Whether gradients flow to this tensor."""
        return self._history is not None

    @requires_grad.setter
    def requires_grad(self: Tensor, wanted: bool) -> None:
        node = self._history
        if bool(wanted) == (node is not None):
            return
        if not self.is_leaf:
            raise RuntimeError(
                f"requires_grad: only a leaf can stop requiring grad, and this tensor is the "
                f"result of {node}. Use .detach() instead."
            )
        if not is_inexact(self.dtype):
            raise RuntimeError(f"requires_grad: a {self.dtype} tensor cannot have a gradient")
        if isinstance(node, Leaf):
            self._frozen_leaf = node
        aliasing.restart_history(self, self._new_leaf() if wanted else None, with_views=True)

    def _new_leaf(self: Tensor) -> Leaf:
        """Return a node for this tensor as a leaf: the old one, which graphs hold, if it fits."""
        leaf, old = Leaf(self, self._data), self._node or vars(self).pop("_frozen_leaf", None)
        if not isinstance(old, Leaf):
            return leaf
        alike = type(old.dtype) is type(leaf.dtype)  # MLX's dtypes do not compare with NumPy's
        if alike and (old.shape, old.dtype) == (leaf.shape, leaf.dtype):
            return old
        leaf.watch = old.watch
        return leaf

    def requires_grad_(self: Tensor, requires_grad: bool = True) -> Tensor:
        """Set `requires_grad`, and return this tensor."""
        self.requires_grad = requires_grad
        return self

    @property
    def is_leaf(self: Tensor) -> bool:
        """Whether no recorded operation made this tensor."""
        return (node := self._history) is None or isinstance(node, Leaf)

    @property
    def grad_fn(self: Tensor) -> Any:
        """The operation that made this tensor, if it was recorded."""
        node = self._history
        return None if node is None or isinstance(node, Leaf) else node.shown()

    @property
    def grad(self: Tensor) -> Tensor | None:
        """The sum of the gradients that `backward` has brought here."""
        node = self._node
        if type(node) is Leaf or (node := self._history) is None:
            return self._grad
        watch = node.watch
        grad = watch.grad if watch and watch.grad is not None else self._grad
        if grad is None and not (self.keep_grad or type(node) is Leaf):
            warnings.warn(_NOT_A_LEAF, stacklevel=2)
        return grad

    @grad.setter
    def grad(self: Tensor, grad: Tensor | None) -> None:
        if grad is not None:
            if not isinstance(grad, Tensor):
                raise TypeError(f"grad: expected a tensor or None, got {type(grad).__name__}")
            ours, theirs = [(t.shape, t.dtype, t.device.type) for t in (self, grad)]
            if ours != theirs:
                raise RuntimeError(
                    "grad: the tensor is {} {} on {!r}, but the gradient is {} {} on {!r}".format(
                        *ours, *theirs
                    )
                )
        if type(self._node) is Leaf or self.is_leaf:
            self._grad = grad
        else:
            self._tracked_node("grad").watched().grad = grad

    @grad.deleter
    def grad(self: Tensor) -> None:
        self.grad = None

    @property
    def keep_grad(self: Tensor) -> bool:
        """Whether `backward` fills `.grad`, although this tensor is not a leaf."""
        node = self._history
        return bool(node and node.watch and node.watch.keep)

    @keep_grad.setter
    def keep_grad(self: Tensor, wanted: bool) -> None:
        if wanted or self.requires_grad:
            self._watched("keep_grad").keep = bool(wanted) and not self.is_leaf

    retains_grad = keep_grad

    def retain_grad(self: Tensor) -> None:
        """Set `keep_grad`."""
        self.keep_grad = True

    def _watched(self: Tensor, name: str) -> Watch:
        """In forward mode alone no gradient will come, but code for either mode may ask for it."""
        if self._history is None and state.has_tangent(self._current):
            return Watch()
        return self._tracked_node(name).watched()

    def _tracked_node(self: Tensor, name: str) -> Node:
        if (node := self._history) is None:
            raise RuntimeError(f"{name}: this tensor does not require grad")
        return node

    def detach(self: Tensor) -> Tensor:
        """Return an untracked tensor that shares this one's values."""
        twin = self._untracked()
        if (state.levels or isinstance(twin._data, Wrapped)) and any(
            level.size is None for level in (*state.levels, *levels_of(twin._data))
        ):
            twin = record(WithoutTangents(), twin)
            aliasing.tie_values(twin, twin)
        return twin

    def _untracked(self: Tensor) -> Tensor:
        """`detach`, but forward mode goes on."""
        twin = wrap(self._data)
        aliasing.tie_values(twin, self)
        return twin

    def detach_(self: Tensor) -> Tensor:
        """Forget how this tensor was computed."""
        if isinstance(node := self._history, Leaf):
            self._frozen_leaf = node
        if node is not None or self._alias is not None:
            aliasing.restart_history(self, None, with_views=False)
        if state.has_tangent(self._data):
            aliasing.tie_values(self, self.detach())
        return self

    @property
    def data(self: Tensor) -> Tensor:
        """The same as `detach()`. Assigning to it makes this tensor share another's values."""
        return self.detach()

    @data.setter
    def data(self: Tensor, source: Tensor) -> None:
        if not isinstance(source, Tensor):
            raise TypeError(f"data: expected a tensor, got {type(source).__name__}")
        source = source.detach() if state.has_tangent(source._current) else source
        if state.has_tangent(self._current) and _form(source) == _form(self):  # which it keeps
            both = self._untracked(), source._untracked()
            source = call_with(lambda: record(Revalued(), *both), in_rule=True)
        self._take_values(source)

    def _take_values(self: Tensor, source: Tensor) -> None:
        same = _form(source) == _form(self)
        tracked = self.requires_grad
        if tracked and not (same or (self.is_leaf and is_inexact(source.dtype))):
            raise RuntimeError(
                f"data: a tracked {self.dtype} tensor of shape {self.shape} cannot take "
                f"{source.dtype} values of shape {source.shape} on {source.device.type!r}"
            )
        aliasing.tie_values(self, source)
        self._written = write_log.tick()
        if tracked and not same:
            aliasing.restart_history(self, self._new_leaf(), with_views=False)

    def set_(
        self: Tensor,
        source: Tensor | UntypedStorage | None = None,
        storage_offset: int = 0,
        size: Sequence[int] | None = None,
        stride: Sequence[int] | None = None,
    ) -> Tensor:
        """Share the values of `source`, or of its `as_strided` view. With none, become empty."""
        source = self.new_zeros(0) if source is None else source
        source = source._as(self.dtype) if isinstance(source, UntypedStorage) else source
        if state.recording and (self.requires_grad or source.requires_grad):
            raise RuntimeError("set_: no gradient can pass it. Use `with lucid.no_grad():`.")
        if (source.dtype, source.device) != (self.dtype, self.device):
            raise RuntimeError(
                f"set_: a {self.dtype} tensor on '{self.device}' cannot share {source.dtype} "
                f"values on '{source.device}'"
            )
        if size is not None:
            stride = stride or [math.prod(size[i + 1 :]) for i in range(len(size))]
            source = source.as_strided(size, stride, source.storage_offset() + storage_offset)
        elif storage_offset or stride:
            raise TypeError("set_: storage_offset and stride need a size")
        self._take_values(source)
        return self

    def _become_alias_of(self: Tensor, source: Tensor) -> None:
        """Do `self.data = source`, also for an instance that `__init__` has not filled."""
        if not hasattr(self, "_data"):
            self._data, self._node, self._alias = source._data, None, None
        self._take_values(source.detach() if state.has_tangent(source._current) else source)

    def backward(
        self: Tensor,
        gradient: Any = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: Any = None,
        *,
        retain_grad: bool = False,
    ) -> None:
        """Add the gradient of this tensor to the `.grad` of each leaf that it depends on.

        `gradient` is the seed: a tensor of this shape or a number, and ones by default.
        `retain_grad=True` fills the `.grad` of every intermediate too.
        """
        from lucid.autograd import backward

        backward(self, gradient, retain_graph, create_graph, inputs=inputs, retain_grad=retain_grad)

    def register_hook(self: Tensor, hook: Callable[..., Any]) -> HookHandle:
        """Call `hook(grad)`, or `hook(tensor, grad)`, on each gradient of this tensor.

        A tensor that the hook returns replaces the gradient.
        """
        hooks = self._watched("register_hook").hooks
        if _required_arguments(hook) < 2:
            return HookHandle(hooks, hook)
        # A strong reference would keep the graph alive through its own node.
        alive, values = weakref.ref(self), self.detach()

        def with_tensor(grad: Tensor) -> Any:
            tensor = alive()
            return hook(values if tensor is None else tensor, grad)

        return HookHandle(hooks, with_tensor)

    def register_post_accumulate_grad_hook(self: Tensor, hook: Callable[..., Any]) -> HookHandle:
        """Call `hook(tensor)` as soon as a backward pass has finished this leaf's `.grad`."""
        node = self._tracked_node("register_post_accumulate_grad_hook")
        if not isinstance(node, Leaf):
            raise RuntimeError("register_post_accumulate_grad_hook: this tensor is not a leaf")
        return HookHandle(node.watched().after, hook)
