"""Looking at a recorded graph: its nodes, and what backward would fuse."""

from typing import Any, NamedTuple

from lucid._backend.dtypes import BY_NATIVE, DType
from lucid._graph import Node, Several
from lucid._tensor import Tensor
from lucid._tensor.base import Size
from lucid.autograd._fusion import Fusion, fuse
from lucid.autograd._plan import ancestors


class GraphNode(NamedTuple):
    """One node of a graph. A call with several values has no shape or dtype; each value has."""

    #: As `Tensor.grad_fn` gives it. That of a leaf has the tensor as its `variable`.
    grad_fn: Any
    shape: Size | None
    dtype: DType | None


def _order(outputs: tuple[Tensor, ...]) -> tuple[list[Node], list[Node]]:
    roots = [node for output in outputs if (node := output._history) is not None]
    return roots, ancestors(roots)


def graph_nodes(*outputs: Tensor) -> list[GraphNode]:
    """List the nodes that some tensors were computed from, in the order of their recording.

    >>> y = lucid.ones(3, requires_grad=True).sum()
    >>> [(node.grad_fn.name(), tuple(node.shape)) for node in lucid.autograd.graph_nodes(y)]
    [('Leaf', (3,)), ('Sum', ())]
    """
    return [
        GraphNode(node.shown(), None, None)
        if isinstance(node, Several)
        else GraphNode(node.shown(), Size(node.shape), BY_NATIVE[node.dtype])
        for node in reversed(_order(outputs)[1])
    ]


def explain(output: Tensor, *others: Tensor) -> list[Fusion]:
    """List the groups of nodes that `output.backward()` fuses when `lucid.ENABLE_FUSION` is on.

    Each has the `patterns` that apply and its `nodes`, in the order in which they were recorded.

    >>> lucid.autograd.explain(lucid.ones(3, requires_grad=True).exp().log().sum())
    [log and exp: Exp + Log]
    """
    roots, order = _order((output, *others))
    groups = fuse(order, {}, roots, {type(node.op) for node in order})
    return [Fusion(names, tuple(node.shown() for node in nodes)) for names, nodes in groups]
