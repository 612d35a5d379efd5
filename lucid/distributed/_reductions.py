"""The ways to combine values, and how each dtype travels for them."""

from __future__ import annotations

import enum

import numpy as np

import lucid
from lucid._backend.dtypes import DType, is_inexact


class ReduceOp(enum.Enum):
    """How `all_reduce` and its relatives combine the values of the ranks.

    `AVG` takes floating-point and complex values, and the bitwise ones integers and booleans.
    For booleans `SUM` means "or". `MIN` and `MAX` give NaN if any rank has one.
    """

    SUM, AVG, PRODUCT, MIN, MAX, BAND, BOR, BXOR = range(8)


_BITWISE = (ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR)
_MPI_NAMES = {ReduceOp.AVG: "SUM", ReduceOp.PRODUCT: "PROD"}
_MPI_NAMES_FOR_BOOLEANS = {ReduceOp.SUM: "MAX", ReduceOp.PRODUCT: "MIN"}


def travels_as(dtype: DType) -> np.dtype:
    """Return the dtype in which values are combined.

    MPI lacks bfloat16, and Open MPI's sums of narrow integers saturate where they should wrap.
    """
    if dtype is lucid.bool:
        return np.dtype(np.uint8)
    if dtype.itemsize < 4:
        return np.dtype(np.float32 if dtype.is_floating_point else np.int32)
    return dtype.numpy


class Reduction:
    """One operation on one dtype, among `size` ranks."""

    def __init__(self, name: str, op: ReduceOp, dtype: DType, size: int) -> None:
        if not isinstance(op, ReduceOp):
            raise TypeError(f"{name}: op must be a ReduceOp, such as ReduceOp.SUM, got {op!r}")
        orders = op in (ReduceOp.MIN, ReduceOp.MAX)
        if (
            (op is ReduceOp.AVG and not is_inexact(dtype))
            or (op in _BITWISE and is_inexact(dtype))
            or (orders and dtype.is_complex)
        ):
            raise RuntimeError(f"{name}: {op} does not apply to {dtype} values")
        self.op, self.dtype, self.size = op, dtype, size
        names = _MPI_NAMES_FOR_BOOLEANS if dtype is lucid.bool else _MPI_NAMES
        self.mpi_name = names.get(op, op.name)
        # MPI's comparisons keep or drop a NaN by its position, so each value gets a mark too.
        self.nan_mark = (1 if op is ReduceOp.MAX else -1) * (orders and dtype.is_floating_point)

    def encode(self, array: np.ndarray) -> np.ndarray:
        """Return a flat copy of `array` for MPI to combine."""
        values = np.array(array, travels_as(self.dtype), order="C").reshape(-1)
        if self.nan_mark:
            return np.concatenate([values, (np.isnan(values) * self.nan_mark).astype(values.dtype)])
        return values

    def decode(self, values: np.ndarray) -> np.ndarray:
        if self.nan_mark:
            values, marks = np.split(values, 2)
            values[marks != 0] = np.nan
        with np.errstate(all="ignore"):
            if self.op is ReduceOp.AVG:
                values /= self.size
            return values.astype(self.dtype.numpy, copy=False)
