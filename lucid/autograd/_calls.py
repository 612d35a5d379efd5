"""`backward` and `grad`."""

import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, TypeVar, overload

import numpy as np

from lucid._backend.devices import DeviceMismatchError
from lucid._graph import Node
from lucid._graph.modes import call_with
from lucid._tensor import Tensor
from lucid._tensor.construction import constant, filled
from lucid.autograd._engine import Walk
from lucid.autograd._jacobian import for_each_seed, seeds_at_once
from lucid.autograd._unpacking import warn_if_unpacked

_Key = TypeVar("_Key")


class NotTracked(RuntimeError):
    """A gradient was asked of, or for, a tensor that is not in the graph."""


def _tensors(name: str, what: str, given: Any) -> list[Tensor]:
    if isinstance(given, Tensor):
        return [given]
    if not isinstance(given, Iterable) or isinstance(given, np.ndarray):
        raise TypeError(f"{name}: {what} must be one or more tensors, got {type(given).__name__}")
    tensors = list(given.values() if isinstance(given, Mapping) else given)
    if not tensors:
        raise ValueError(f"{name}: {what} is empty")
    for index, tensor in enumerate(tensors):
        if not isinstance(tensor, Tensor):
            raise TypeError(
                f"{name}: item {index} of {what} is {type(tensor).__name__}, not a tensor"
            )
    return tensors


def _nodes(name: str, what: str, tensors: list[Tensor]) -> list[Node]:
    nodes = []
    for index, tensor in enumerate(tensors):
        if (node := tensor._history) is None:
            raise NotTracked(
                f"{name}: {what} {index} (shape {tensor.shape}) does not require grad. It must be, "
                "or come from, a tensor with requires_grad=True, outside no_grad."
            )
        nodes.append(node)
    return nodes


def _seed(name: str, output: Tensor, given: Any) -> Tensor:
    if given is None:
        if output.is_complex():
            raise RuntimeError(f"{name}: a complex output needs an explicit seed gradient")
        return constant(1.0, output.dtype, output.device, output._data.shape)
    if isinstance(given, int | float | complex | np.generic):
        return filled(name, output._data.shape, given, output.dtype, output.device)
    seed = given if isinstance(given, Tensor) else output.new_tensor(given)
    if seed.shape != output.shape:
        raise RuntimeError(
            f"{name}: the seed has shape {seed.shape}, but its output {output.shape}"
        )
    if seed.device is not output.device and seed.ndim:
        raise DeviceMismatchError(
            f"{name}: the seed is on '{seed.device}', but its output on '{output.device}'"
        )
    return seed.to(output)


def _seeds(name: str, outputs: Any, given: Any, create_graph: bool) -> list[tuple[Node, Tensor]]:
    tensors = _tensors(name, "the outputs", outputs)
    if given is None or isinstance(given, int | float):
        seeds = [given] * len(tensors)
    elif isinstance(given, Mapping) and isinstance(outputs, Mapping):
        seeds = [given[key] for key in outputs]
    elif isinstance(given, list | tuple) and not (
        isinstance(outputs, Tensor) and _is_data(given, outputs)
    ):
        seeds = list(given)
    else:
        seeds = [given]
    if len(seeds) != len(tensors):
        raise RuntimeError(f"{name}: got {len(seeds)} seed gradients for {len(tensors)} outputs")
    nodes = _nodes(name, "output", tensors)
    made = call_with(
        lambda: [*map(_seed, [name] * len(seeds), tensors, seeds)],
        recording=create_graph,
        in_rule=True,
    )
    return list(zip(nodes, made, strict=True))


def _is_data(values: list[Any] | tuple[Any, ...], output: Tensor) -> bool:
    """Tell whether a list is one output's seed itself, rather than a list of seeds."""
    return bool(output.ndim) and all(isinstance(v, int | float | list) for v in values)


def backward(
    tensors: Any,
    grad_tensors: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Any = None,
    retain_grad: bool = False,
) -> None:
    """Add the gradient of the sum of `tensors` to the `.grad` of the leaves, or of `inputs`.

    `grad_tensors` are the seeds: tensors or numbers, and ones by default. Saved values are
    freed on the way unless `retain_graph`, which follows `create_graph` by default.
    `retain_grad=True` fills the `.grad` of every intermediate too.
    """
    seeds = _seeds("backward", tensors, grad_tensors, create_graph)
    targets = None
    if inputs is not None:
        targets = set(_nodes("backward", "input", _tensors("backward", "inputs", inputs)))
    retain = create_graph if retain_graph is None else retain_graph
    Walk(
        targets,
        accumulate=True,
        create_graph=create_graph,
        retain_graph=retain,
        keep_all=retain_grad,
    ).run(seeds)


@overload
def grad(
    outputs: Any,
    inputs: Tensor,
    grad_outputs: Any = ...,
    retain_graph: bool | None = ...,
    create_graph: bool = ...,
    only_inputs: bool = ...,
    allow_unused: Literal[False] | None = ...,
    is_grads_batched: bool = ...,
    materialize_grads: bool = ...,
) -> Tensor: ...
@overload
def grad(
    outputs: Any,
    inputs: Mapping[_Key, Tensor],
    grad_outputs: Any = ...,
    retain_graph: bool | None = ...,
    create_graph: bool = ...,
    only_inputs: bool = ...,
    allow_unused: Literal[False] | None = ...,
    is_grads_batched: bool = ...,
    materialize_grads: bool = ...,
) -> dict[_Key, Tensor]: ...
@overload
def grad(
    outputs: Any,
    inputs: Iterable[Tensor],
    grad_outputs: Any = ...,
    retain_graph: bool | None = ...,
    create_graph: bool = ...,
    only_inputs: bool = ...,
    allow_unused: Literal[False] | None = ...,
    is_grads_batched: bool = ...,
    materialize_grads: bool = ...,
) -> tuple[Tensor, ...]: ...
@overload
def grad(
    outputs: Any,
    inputs: Any,
    grad_outputs: Any = ...,
    retain_graph: bool | None = ...,
    create_graph: bool = ...,
    only_inputs: bool = ...,
    allow_unused: bool | None = ...,
    is_grads_batched: bool = ...,
    materialize_grads: bool = ...,
) -> Any: ...
def grad(
    outputs: Any,
    inputs: Any,
    grad_outputs: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> Any:
    """Return the gradient of the sum of `outputs` for each of `inputs`, touching no `.grad`.

    The result mirrors `inputs`: a tensor gives a tensor, a dict gives a dict, and any other
    iterable gives a tuple. An input that the outputs do not depend on is an error, or gives None
    with `allow_unused`, or zeros with `materialize_grads`. With `is_grads_batched`, the seeds and
    the results have one more axis in front.

    >>> x = lucid.tensor([1.0, 2.0], requires_grad=True)
    >>> slope = lucid.autograd.grad((x**3).sum(), x, create_graph=True)
    >>> slope.tolist(), lucid.autograd.grad(slope.sum(), x).tolist()
    ([3.0, 12.0], [6.0, 12.0])
    """
    if not only_inputs:
        raise ValueError("grad: only_inputs=False is not supported; use backward to fill .grad")
    if materialize_grads and allow_unused is False:
        raise ValueError("grad: materialize_grads=True needs allow_unused to be True or unset")
    tensors = _tensors("grad", "inputs", inputs)
    retain = create_graph if retain_graph is None else retain_graph

    def one_pass(given: Any, retain: bool) -> list[Any]:
        seeds = _seeds("grad", outputs, given, create_graph)
        nodes = _nodes("grad", "input", [x._entries if x._is_sparse else x for x in tensors])
        walk = Walk(set(nodes), accumulate=False, create_graph=create_graph, retain_graph=retain)
        walk.run(seeds, required=() if allow_unused or materialize_grads else nodes)
        return _collected(walk, tensors, nodes, materialize_grads or not allow_unused)

    if is_grads_batched:
        results = _for_each_row(one_pass, outputs, grad_outputs, retain)
    else:
        results = one_pass(grad_outputs, retain)
    if isinstance(inputs, Mapping):
        return dict(zip(inputs, results, strict=True))
    if not isinstance(inputs, Tensor):
        return tuple(results)
    warn_if_unpacked(sys._getframe(1))
    return results[0]


def _collected(walk: Walk, tensors: list[Any], nodes: list[Node], zeros: bool) -> list[Any]:
    results, given = [], set()
    for tensor, node in zip(tensors, nodes, strict=True):
        found = walk.found.get(node)
        if found is None and zeros:
            found = tensor.new_zeros(tensor._entries.shape)
        elif found is not None and node in given:
            found = found.clone()
        given.add(node)
        results.append(
            tensor._gradient(found) if tensor._is_sparse and found is not None else found
        )
    return results


def _for_each_row(
    one_pass: Callable[..., Any], outputs: Any, given: Any, retain: bool
) -> list[Any]:
    seeds = _tensors("grad", "batched grad_outputs", given)
    if len({seed.shape[:1] for seed in seeds}) > 1 or seeds[0].shape[:1] in ((), (0,)):
        shapes = [tuple(seed.shape) for seed in seeds]
        raise RuntimeError(f"grad: batched seeds need a common first axis, got shapes {shapes}")
    together = seeds_at_once(_tensors("grad", "the outputs", outputs))
    passes = iter(range(-(-len(seeds[0]) // together) - 1, -1, -1))

    def gradients(row: Any) -> Any:
        named = dict(zip(given, row, strict=True)) if isinstance(given, Mapping) else tuple(row)
        return one_pass(named, retain or next(passes, 0) > 0)

    return for_each_seed(gradients, seeds, together)
