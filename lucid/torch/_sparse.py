"""`torch.sparse.FloatTensor` and its kin, the older constructors that graph code still uses."""

from __future__ import annotations

from typing import Any

import lucid
from lucid.torch._legacy import TensorType

__all__ = ["DoubleTensor", "FloatTensor", "HalfTensor", "IntTensor", "LongTensor"]


class _SparseType(TensorType):
    layout = lucid.sparse_coo

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        """Take `(indices, values[, size])`, whose dtype stays as in PyTorch, or only sizes."""
        if args and isinstance(args[0], lucid.Tensor):
            return lucid.sparse_coo_tensor(*args, **kwargs)
        size = args[0] if len(args) == 1 else args
        return lucid.sparse_coo_tensor(size=size, dtype=cls.dtype, **kwargs)


def _type(name: str, dtype: lucid.dtype) -> _SparseType:
    return _SparseType(name, (), {"dtype": dtype, "device": "cpu", "__module__": "torch.sparse"})


DoubleTensor = _type("DoubleTensor", lucid.float64)
FloatTensor = _type("FloatTensor", lucid.float32)
HalfTensor = _type("HalfTensor", lucid.float16)
IntTensor = _type("IntTensor", lucid.int32)
LongTensor = _type("LongTensor", lucid.int64)
