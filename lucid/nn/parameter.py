"""Parameters and buffers, under the module name that PyTorch scripts import them from."""

from lucid._publishing import publish as _publish
from lucid.nn._parameter import (
    Buffer,
    Parameter,
    UninitializedBuffer,
    UninitializedParameter,
    is_lazy,
)

__all__ = ["Buffer", "Parameter", "UninitializedBuffer", "UninitializedParameter", "is_lazy"]


_publish(__name__)
