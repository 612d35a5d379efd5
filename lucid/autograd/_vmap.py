"""`vmap`: running a function of one example on a batch of them."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from lucid import _tree
from lucid._backend.memory import owner
from lucid._backend.wrapped import Level, innermost, levels_of
from lucid._functions.joining import cat
from lucid._graph.modes import set_grad_enabled, state
from lucid._ops.views import positions
from lucid._tensor import Tensor, levels
from lucid._tensor.aliasing import alias_of, last_write
from lucid._tensor.writes import assign


def vmap(
    func: Callable[..., Any],
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """Return a function that applies `func` to each entry along an axis of its arguments.

    `in_dims` and `out_dims` name that axis, or are None for what is not batched. Each is one value
    for everything, or nested like the arguments or results. Keyword arguments are not batched.
    With `randomness="different"` each example draws its own numbers, and with `"same"` all share
    them. `chunk_size` limits how many examples run at once.

    >>> lucid.vmap(lucid.dot, in_dims=(0, None))(lucid.eye(2), lucid.tensor([3.0, 4.0]))
    tensor([3., 4.])
    """
    if randomness not in ("error", "different", "same"):
        raise ValueError(
            f"vmap: randomness must be 'error', 'different' or 'same', got {randomness!r}"
        )
    check_chunk_size("vmap", chunk_size)

    @functools.wraps(func, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        leaves = _tree.leaves(args)
        dims = [in_dims] * len(leaves) if type(in_dims) is int else spread("in_dims", in_dims, args)
        batches = {i: _in_front(leaves[i], dim) for i, dim in enumerate(dims) if dim is not None}
        sizes = sorted({x._data.shape[0] for x in batches.values()})
        if len(sizes) != 1:
            problem = (
                f"differ in size: {sizes}" if sizes else "are missing, since none has an in_dim"
            )
            raise ValueError(f"vmap: the batched arguments {problem}")

        def example(given: Sequence[Tensor]) -> Any:
            items = dict(enumerate(leaves)) | dict(zip(batches, given, strict=True))
            return func(*_tree.refilled(args, items.values()), **kwargs)

        shared = [x for place, x in enumerate((*leaves, kwargs)) if place not in batches]
        return mapped(example, [*batches.values()], out_dims, randomness, chunk_size, shared)

    return call


def check_chunk_size(name: str, size: int | None) -> None:
    if size is not None and not (isinstance(size, int | np.integer) and size > 0):
        raise ValueError(f"{name}: chunk_size must be None or a positive integer, got {size!r}")


def spread(name: str, dims: Any, tree: Any) -> list[int | None]:
    """Return one entry of `dims` for each leaf of `tree`."""
    if dims is None or (isinstance(dims, int) and not isinstance(dims, bool)):
        return [dims] * len(_tree.leaves(tree))
    if isinstance(dims, Mapping) and isinstance(tree, Mapping) and dims.keys() == tree.keys():
        return [dim for key in tree for dim in spread(name, dims[key], tree[key])]
    tree = (tree,) if name == "out_dims" and isinstance(tree, Tensor) else tree
    if all(isinstance(x, tuple | list) for x in (dims, tree)) and len(dims) == len(tree):
        return [dim for pair in zip(dims, tree, strict=True) for dim in spread(name, *pair)]
    form = _tree.mapped(lambda x: type(x).__name__, tree)
    raise ValueError(f"vmap: {name}={dims!r} must be an integer, None, or nested like {form}")


def _in_front(x: Any, dim: int) -> Tensor:
    if not isinstance(x, Tensor):
        raise ValueError(f"vmap: an argument of type {type(x).__name__} needs an in_dim of None")
    if not -x._data.ndim <= dim < x._data.ndim:
        raise ValueError(f"vmap: in_dim={dim} is out of range for a tensor of shape {x.shape}")
    return x.movedim(dim, 0) if dim else x


def mapped(
    function: Callable[[Sequence[Tensor]], Any],
    batches: Sequence[Tensor],
    out_dims: Any = 0,
    randomness: str = "same",
    chunk_size: int | None = None,
    shared: Any = (),
) -> Any:
    """Call a function of a list of tensors on the entries along their first axes.

    `shared` holds the other arguments that it reads.
    """
    size = len(batches[0])
    if chunk_size is None or size <= chunk_size:
        return _once(function, batches, out_dims, Level(size, randomness), shared)
    streams: dict[Any, Any] = {}
    rewind, results = levels.rewinder(randomness, streams), []
    for first in range(0, size, chunk_size):
        rewind()
        chunk = [x[first : first + chunk_size] for x in batches]
        level = Level(len(chunk[0]), randomness)
        level.streams = streams
        results.append(_once(function, chunk, out_dims, level, shared))
    columns = zip(
        spread("out_dims", out_dims, results[0]), *map(_tree.leaves, results), strict=True
    )
    joined = [
        parts[0] if dim is None or parts[0] is None else cat(parts, dim) for dim, *parts in columns
    ]
    return _tree.refilled(results[0], joined)


def _once(
    function: Callable[..., Any],
    batches: Sequence[Tensor],
    out_dims: Any,
    level: Level,
    shared: Any,
) -> Any:
    with levels.opened(level):
        examples = [levels.batch(level, x) for x in batches]
        nodes = [x._node for x in examples]
        result = function(examples)
    if max(map(last_write, (*batches, *examples))) > level.tick:
        _write_back(level, batches, examples, nodes, _tree.leaves(shared, Tensor))
    pairs = zip(_tree.leaves(result), spread("out_dims", out_dims, result), strict=True)
    return _tree.refilled(result, apart([_result(level, *pair) for pair in pairs], batches))


def _write_back(
    level: Level,
    batches: Sequence[Tensor],
    examples: Sequence[Tensor],
    nodes: Sequence[Any],
    shared: Sequence[Tensor],
) -> None:
    """Pass on to the arguments what was written to their examples, which are copies till then."""
    written = [place for place, x in enumerate(examples) if last_write(x) > level.tick]
    if max(map(last_write, batches)) > level.tick or any(
        _overlap(batches[place], other)
        for place in written
        for other in (*batches[:place], *batches[place + 1 :], *shared)
    ):
        raise RuntimeError(
            "vmap: a batched argument shares memory with another tensor, and the function wrote to "
            "one of them, which the other could not see. Pass its .clone()."
        )
    for place in written:
        example = examples[place]
        if alias := example._alias:  # a call such as `t_` may have made it a view of itself
            example = Tensor._wrap(alias.storage.array, alias.history.node)
        is_tracked = state.recording and example._history is not nodes[place]
        with set_grad_enabled(is_tracked):
            whole = levels.unbatch(level, example)
            assign(batches[place], whole, "vmap, writing to an argument")


def _overlap(a: Tensor, b: Tensor) -> bool:
    if b._is_sparse:
        return False
    first, second = alias_of(a), alias_of(b)
    if first.storage is not second.storage:
        return False
    shape = tuple(first.storage.array.shape)
    return bool(np.isin(positions(shape, first.steps), positions(shape, second.steps)).any())


def _result(level: Level, x: Any, dim: int | None) -> Any:
    if dim is None and isinstance(x, Tensor) and level in levels_of(x._array):
        raise ValueError("vmap: a result with an out_dim of None must be the same for all examples")
    if dim is None or x is None:
        return x
    if not isinstance(x, Tensor):
        raise ValueError(f"vmap: a result of type {type(x).__name__} needs an out_dim of None")
    if dim and not -x.ndim - 1 <= dim <= x.ndim:
        raise IndexError(f"vmap: out_dim={dim} is out of range for a result of shape {x.shape}")
    whole = levels.unbatch(level, x)
    return whole.movedim(0, dim).clone() if dim else whole


def apart(results: list[Any], inputs: Sequence[Tensor]) -> list[Any]:
    """Copy each result whose memory is that of an input, or of an earlier result."""

    def memory(x: Any) -> int | None:
        array = innermost(x._data) if isinstance(x, Tensor) else None
        return id(owner(array)) if type(array) is np.ndarray else None

    seen, found = {*map(memory, inputs)}, []
    for x in results:
        key = memory(x)
        found.append(x.clone() if key is not None and key in seen else x)
        seen.add(key)
    return found
