"""The context that a `Function` carries from `forward` to `backward`."""

import contextlib
import copy
import weakref
from collections.abc import Iterator
from typing import Any

from lucid import _tree
from lucid._graph import write_log
from lucid._tensor import Tensor
from lucid._tensor.aliasing import last_write


class FunctionCtx:
    """What `forward` hands to `backward`. Any attribute may be set on it."""

    #: For each input, whether its gradient is wanted.
    needs_input_grad: tuple[bool, ...] = ()
    #: In `backward`, what `save_for_backward` was given.
    saved_tensors: tuple[Any, ...] = ()
    _dirty: tuple[Tensor, ...] = ()
    _constant: tuple[Tensor, ...] = ()
    _for_forward: tuple[Any, ...] | None = None
    _materialize = True

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors until backward has passed, and notice if they are overwritten."""
        for tensor in tensors:
            if not (tensor is None or isinstance(tensor, Tensor)):
                raise TypeError(
                    f"save_for_backward: expected tensors, got {type(tensor).__name__}; "
                    "keep other values as attributes of ctx"
                )
        self.saved_tensors = tensors

    def save_for_forward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `jvp`, which finds them in `saved_tensors`."""
        self._for_forward = tensors

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Declare inputs that `forward` changes in place and returns."""
        self._dirty = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Declare outputs that carry no gradient."""
        self._constant = tensors

    def set_materialize_grads(self, value: bool) -> None:
        """With False, `backward` gets None rather than zeros for outputs that nothing used."""
        self._materialize = value


#: The tensors on contexts that a `backward` has written to, as it does to gather statistics.
_accumulators: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()


def is_overwritten(tensor: Tensor, since: int) -> bool:
    """Tell whether a tensor that is an attribute of a context was spoiled after a time."""
    written = last_write(tensor) > since or write_log.write_since(tensor._array, since)
    return bool(written) and id(tensor) not in _accumulators


@contextlib.contextmanager
def in_backward(
    ctx: FunctionCtx, saved: tuple[Any, ...], needs: tuple[bool, ...]
) -> Iterator[FunctionCtx]:
    """Give one call of `backward` a context of its own, and keep the attributes that it sets."""
    own, start, held = copy.copy(ctx), write_log.tick(), _tree.leaves(vars(ctx), Tensor)
    own.saved_tensors, own.needs_input_grad = saved, needs
    yield own
    ctx.__dict__ = {name: value for name, value in vars(own).items() if name != "saved_tensors"}
    _accumulators.update({id(tensor): tensor for tensor in held if last_write(tensor) > start})
