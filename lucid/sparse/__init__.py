"""Sparse matrices, for graphs and meshes. `lucid.sparse_coo_tensor` and its kin make them."""

from lucid._publishing import publish as _publish
from lucid.sparse._functions import addmm, mm

__all__ = ["addmm", "mm"]

_publish(__name__)
