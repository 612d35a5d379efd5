"""The top-level products."""

import math
from typing import Any

from lucid._functions._wrappers import function, written_to
from lucid._tensor import Tensor
from lucid._tensor.arguments import axis_of, integers
from lucid._tensor.overriding import overridable

__all__ = [
    "addbmm", "addmm", "addmv", "addr", "baddbmm", "bmm", "cross", "dot", "inner", "kron", "matmul",
    "mm", "mv", "outer", "tensordot", "trace", "vdot",
]  # fmt: skip


matmul = function(Tensor.matmul)
mm = function(Tensor.mm)
bmm = function(Tensor.bmm)
mv = function(Tensor.mv)
dot = function(Tensor.dot)
vdot = function(Tensor.vdot)
inner = function(Tensor.inner)
outer = function(Tensor.outer)
kron = function(Tensor.kron)
cross = function(Tensor.cross)
trace = function(Tensor.trace)
addmm = function(Tensor.addmm)
addmv = function(Tensor.addmv)
addr = function(Tensor.addr)
addbmm = function(Tensor.addbmm)
baddbmm = function(Tensor.baddbmm)


@overridable
def tensordot(
    a: Tensor, b: Tensor, dims: Any = 2, out: Tensor | None = None, *, axes: Any = None
) -> Tensor:
    """Contract the last `dims` axes of `a` with the first of `b`, or two lists of axes.

    `axes` is NumPy's name for `dims`.

    >>> lucid.tensordot(lucid.ones(2, 3, 4), lucid.ones(4, 5, 3), ([1, 2], [2, 0])).shape
    lucid.Size([2, 5])
    """
    dims = dims if axes is None else axes
    if isinstance(dims, Tensor):
        dims = dims.item() if dims.numel() == 1 else dims.tolist()
    if not isinstance(dims, list | tuple):
        if not 0 <= dims <= min(a.ndim, b.ndim):
            raise RuntimeError(f"tensordot: cannot contract {dims} axes of {a.shape} and {b.shape}")
        dims = range(-dims, 0), range(dims)
    left, right = (
        [
            axis_of(dim, x.ndim, "tensordot", scalar_ok=False)
            for dim in integers((axes,), "tensordot")
        ]
        for x, axes in zip((a, b), dims, strict=True)
    )
    if not len(left) == len(right) == len(set(left)) == len(set(right)) or any(
        a.shape[i] != b.shape[j] and 1 not in (a.shape[i], b.shape[j])
        for i, j in zip(left, right, strict=True)
    ):
        raise RuntimeError(
            f"tensordot: axes {left} of shape {a.shape} do not match axes {right} of {b.shape}"
        )
    for i, j in zip(left, right, strict=True):
        if a.shape[i] != b.shape[j]:  # one of them broadcasts
            a, b = a.sum(i, True, dtype=a.dtype), b.sum(j, True, dtype=b.dtype)
    rows = [axis for axis in range(a.ndim) if axis not in left]
    columns = [axis for axis in range(b.ndim) if axis not in right]
    height, width = [a.shape[axis] for axis in rows], [b.shape[axis] for axis in columns]
    depth = math.prod([a.shape[axis] for axis in left])
    first = a.permute(rows + left).reshape(math.prod(height), depth)
    second = b.permute(right + columns).reshape(depth, math.prod(width))
    return written_to(out, (first @ second).reshape(height + width), "tensordot")
