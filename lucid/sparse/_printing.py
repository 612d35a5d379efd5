"""The text of a sparse matrix."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lucid._backend import dtypes
from lucid._tensor import Tensor

if TYPE_CHECKING:
    from lucid.sparse._matrix import SparseTensor

_INDENT = " " * len("tensor(")


def _elements(part: Tensor) -> str:
    """Return the text of a part with no notes, since they are the matrix's."""
    text = repr(Tensor._wrap(part._everything()))
    return text[: text.rindex("]") + 1] + (")" if part.numel() else f", size={part.shape})")


def describe(matrix: SparseTensor) -> str:
    lines = [
        f"{name}=" + _elements(part).replace("\n", "\n" + _INDENT + " " * (len(name) + 1))
        for name, part in matrix._parts().items()
    ]
    notes = [] if matrix.is_cpu else [f"device='{matrix.device}'"]
    notes += [f"size={matrix.shape}", f"nnz={matrix._nnz()}"]
    default = dtypes.get_default_dtype()
    if matrix.dtype not in (default, default.to_complex(), dtypes.int64, dtypes.bool):
        notes.append(f"dtype={matrix.dtype}")
    notes.append(f"layout={matrix.layout}")
    if matrix.requires_grad:
        notes.append("requires_grad=True" if matrix.is_leaf else f"grad_fn={matrix.grad_fn!r}")
    return "tensor(" + f",\n{_INDENT}".join([*lines, ", ".join(notes)]) + ")"
