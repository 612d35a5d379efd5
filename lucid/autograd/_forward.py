"""Pushing tangents through a function, and building its Jacobian from them."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from lucid import _tree
from lucid._backend.dtypes import is_inexact
from lucid._backend.wrapped import Level, levels_of
from lucid._graph.modes import call_with, state
from lucid._ops.levels import Pack
from lucid._tensor import Tensor, levels
from lucid._tensor.recording import record
from lucid.autograd._calls import NotTracked, grad
from lucid.autograd._jacobian import basis
from lucid.autograd._plan import has_other_leaves
from lucid.autograd._vmap import apart, mapped


def dual(name: str, level: Level, x: Tensor, tangent: Tensor) -> Tensor:
    if not (is_inexact(x.dtype) and is_inexact(tangent.dtype)):
        raise RuntimeError(
            f"{name}: expected floating-point tensors, got {x.dtype} and {tangent.dtype}"
        )
    if tangent.is_complex() and not x.is_complex():
        raise RuntimeError(f"{name}: a {x.dtype} tensor cannot have a {tangent.dtype} tangent")
    if x.shape != tangent.shape:
        raise RuntimeError(
            f"{name}: a tensor of shape {x.shape} has a tangent of shape {tangent.shape}"
        )
    return record(Pack(level), x, tangent.to(x))


def pushed(
    name: str,
    function: Callable[[list[Tensor]], Any],
    xs: Sequence[Tensor],
    tangents: Sequence[Tensor],
) -> tuple[Any, Any]:
    """`function` returns `(outputs, aux)`. Return that pair, and the tangents of the outputs."""
    try:
        return _pushed(name, function, xs, tangents)
    except levels.SharedWithNumpy:
        push = _by_backward
    except NotTracked:  # the function takes gradients for its own arguments
        if all(x.requires_grad for x in xs) and state.recording:
            raise
        push = _pushed
    is_outer = state.recording and any(x.requires_grad for x in (*xs, *tangents))
    leaves = [x if is_outer and x.requires_grad else x._untracked().requires_grad_() for x in xs]

    def on_leaves(duals: list[Tensor]) -> Any:
        for x in duals:
            x.retain_grad()
        return function(duals)

    found = call_with(functools.partial(push, name, on_leaves, leaves, tangents), recording=True)
    own = {leaf._node for leaf, x in zip(leaves, xs, strict=True) if leaf is not x}
    is_tracked = state.recording and has_other_leaves(_tree.leaves(found, Tensor), own)
    return found if is_tracked else _tree.mapped(Tensor._untracked, found, Tensor)


def _pushed(
    name: str, function: Callable[..., Any], xs: Sequence[Tensor], tangents: Sequence[Tensor]
) -> tuple[Any, Any]:
    with levels.opened(Level(None, stops=True)) as level:
        duals = [dual(name, level, *pair) for pair in zip(xs, tangents, strict=True)]
        result = call_with(functools.partial(function, duals), recording=True)
    both = [
        _tree.mapped(functools.partial(_part, level, place), tree, Tensor)
        for place, tree in enumerate((result, result[0]))
    ]
    return _tree.refilled(tuple(both), apart(_tree.leaves(both), [*xs, *tangents]))


def _by_backward(
    name: str, function: Callable[..., Any], xs: Sequence[Tensor], tangents: Sequence[Tensor]
) -> tuple[Any, Any]:
    """Do what `_pushed` does by transposing a backward pass, so that no tensor holds a tangent."""

    def pulled(ys: Any, xs: Any, seeds: Any) -> list[Tensor]:
        live = [(y, seed) for y, seed in zip(ys, seeds, strict=True) if y.requires_grad]
        outputs, seeds = zip(*live, strict=True) if live else ((), ())
        found = (
            grad(outputs, xs, seeds, True, True, allow_unused=True) if live else [None] * len(xs)
        )
        return [x.new_zeros(x.shape) if g is None else g for g, x in zip(found, xs, strict=True)]

    xs = [x.clone() for x in xs]
    result = function(xs)
    ys = _tree.leaves(result[0], Tensor)
    probes = [y.new_zeros(y.shape, requires_grad=y.requires_grad) for y in ys]
    tracked = [probe for probe in probes if probe.requires_grad]
    slopes = iter(pulled(pulled(ys, xs, probes), tracked, tangents))
    filled = [next(slopes) if probe.requires_grad else probe for probe in probes]
    return result, _tree.refilled(result[0], filled, Tensor)


def _part(level: Level, place: int, y: Tensor) -> Tensor:
    return call_with(lambda: levels.part(level, y, place), in_rule=True)


def by_columns(
    name: str,
    function: Callable[[list[Tensor]], Any],
    xs: Sequence[Tensor],
    randomness: str = "same",
) -> tuple[Any, Any]:
    """Return the pair that `function` does, and its outputs with a list of Jacobians for each."""
    edges = [sum(x.numel() for x in xs[:place]) for place in range(len(xs) + 1)]
    seeds = [basis(x, -start, edges[-1] - start) for x, start in zip(xs, edges, strict=False)]
    kept: list[Any] = []

    def columns(tangents: Sequence[Tensor]) -> Any:
        result, slopes = pushed(name, function, xs, tangents)
        kept[:] = [result]
        return _tree.leaves(slopes, Tensor), [y for y in _tree.leaves(result, Tensor) if _is_new(y)]

    def _is_new(y: Tensor) -> bool:
        return state.levels[-1] in levels_of(y._array)

    slopes, repeated = mapped(columns, seeds, randomness=randomness)
    firsts = iter(repeated)
    result = _tree.mapped(lambda y: next(firsts)[0] if _is_closed_batch(y) else y, kept[0], Tensor)
    blocks = [
        [
            s[a:b].movedim(0, -1).reshape(s.shape[1:] + x.shape).contiguous()
            for x, a, b in zip(xs, edges, edges[1:], strict=False)
        ]
        for s in slopes
    ]
    return result, blocks


def _is_closed_batch(y: Tensor) -> bool:
    return any(level.size is not None and not level.is_open for level in levels_of(y._array))
