"""Asking what backward would fuse."""

from lucid._graph import Node
from lucid._tensor import Tensor
from lucid.autograd._fusion import Fusion, fuse
from lucid.autograd._plan import ancestors


def fusions(roots: list[Node]) -> list[Fusion]:
    order = ancestors(roots)
    return fuse(order, {}, roots, {type(node.op) for node in order})


def explain(output: Tensor) -> list[Fusion]:
    """List the groups of nodes that `output.backward()` fuses when `lucid.ENABLE_FUSION` is on.

    Each has the `patterns` that apply and its `nodes`, in the order in which they were recorded.

    >>> lucid.autograd.explain(lucid.ones(3, requires_grad=True).exp().log().sum())
    [log and exp: Exp + Log]
    """
    groups = [] if (root := output._history) is None else fusions([root])
    return [Fusion(names, tuple(node.shown() for node in nodes)) for names, nodes in groups]
