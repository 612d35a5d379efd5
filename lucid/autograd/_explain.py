"""Asking what backward would fuse."""

from lucid._tensor import Tensor
from lucid.autograd._fusion import Fusion, fuse
from lucid.autograd._plan import ancestors


def explain(output: Tensor) -> list[Fusion]:
    """List the groups of nodes that `output.backward()` fuses when `lucid.ENABLE_FUSION` is on.

    Each has the `patterns` that apply and its `nodes`, in the order in which they were recorded.

    >>> lucid.autograd.explain(lucid.ones(100_000, requires_grad=True).exp().log().sum())
    [log and exp: Exp + Log]
    """
    root = output._history
    return [] if root is None else fuse(ancestors([root]), {}, {root})
