"""Forward mode on tensors that carry their own tangents.

>>> from lucid.autograd import forward_ad
>>> with forward_ad.dual_level():
...     x = forward_ad.make_dual(lucid.tensor(3.0), lucid.tensor(1.0))
...     forward_ad.unpack_dual(x * x).tangent
tensor(6.)
"""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from lucid._backend.wrapped import Level, tangent_levels
from lucid._graph import write_log
from lucid._graph.modes import state
from lucid._publishing import publish as _publish
from lucid._tensor import Tensor, levels
from lucid.autograd._forward import dual

__all__ = [
    "UnpackedDualTensor", "dual_level", "enter_dual_level", "exit_dual_level", "make_dual",
    "unpack_dual",
]  # fmt: skip


class UnpackedDualTensor(NamedTuple):
    """A value, and its tangent or None."""

    primal: Tensor
    tangent: Tensor | None


def _open_levels() -> list[Level]:
    return [level for level in state.levels if level.size is None]


def _level(name: str, number: int | None) -> Level:
    found = _open_levels()
    if not found or (number is not None and not 0 <= number < len(found)):
        raise RuntimeError(f"{name}: there is no such level. Call it inside `with dual_level():`.")
    return found[-1 if number is None else number]


def enter_dual_level() -> int:
    """Begin a level of forward mode, and return its number."""
    level = Level(None)
    level.tick, state.levels = write_log.tick(), (*state.levels, level)
    return len(_open_levels()) - 1


def exit_dual_level(*, level: int | None = None) -> None:
    """End the newest level. Its tensors go on as their values."""
    found = _level("exit_dual_level", level)
    if found is not state.levels[-1]:
        raise RuntimeError(
            "exit_dual_level: levels must end in the reverse of the order they began"
        )
    found.is_open, state.levels = False, state.levels[:-1]


@contextlib.contextmanager
def dual_level() -> Iterator[int]:
    """Open a level of forward mode for a `with` block, in which `no_grad` keeps tangents."""
    with levels.opened(Level(None)):
        yield len(_open_levels()) - 1


def make_dual(tensor: Tensor, tangent: Tensor, *, level: int | None = None) -> Tensor:
    """Return a tensor with these values, whose results carry their products with `tangent`."""
    found = _level("make_dual", level)
    if found in tangent_levels(tensor._array) or found in tangent_levels(tangent._array):
        raise RuntimeError("make_dual: the tensor, or its tangent, already has a tangent")
    return dual(
        "make_dual", found, *[levels.without(found, levels.current(x)) for x in (tensor, tangent)]
    )


def unpack_dual(tensor: Tensor, *, level: int | None = None) -> UnpackedDualTensor:
    """Return the value of a tensor, and its tangent."""
    if level is None and not _open_levels():
        return UnpackedDualTensor(levels.current(tensor), None)
    found = _level("unpack_dual", level)
    has_one = found in tangent_levels(tensor._array)
    return UnpackedDualTensor(
        levels.without(found, tensor), levels.part(found, tensor, 1) if has_one else None
    )


_publish(__name__)
