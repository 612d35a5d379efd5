"""The dtypes that Lucid lacks, which packages list in their tables."""

from __future__ import annotations

import importlib

import lucid
from lucid.torch._placeholders import LackingDType

_LACKING = {
    name: LackingDType(name, itemsize, like)
    for names, itemsize, like in [
        ("float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz", 1, lucid.float16),
        ("float8_e8m0fnu float4_e2m1fn_x2", 1, lucid.float16),
        ("complex32", 4, lucid.complex64),
        ("qint8 quint8 quint4x2 quint2x4", 1, lucid.int8),
        ("qint32", 4, lucid.int32),
    ]
    for name in names.split()
}
globals().update(_LACKING, chalf=_LACKING["complex32"])

__all__ = ["chalf", "finfo", *_LACKING]  # noqa: F822


class finfo(lucid.finfo):
    """As `lucid.finfo`, and for the 8-bit floats too."""

    def __init__(self, type: lucid.dtype | None = None) -> None:
        if not (isinstance(type, LackingDType) and type.name.startswith("float8")):
            super().__init__(type)
            return
        ml_dtypes = importlib.import_module("ml_dtypes")
        info = ml_dtypes.finfo(getattr(ml_dtypes, type.name))
        self.dtype, self.bits = type.name, 8
        self.eps, self.resolution = float(info.eps), float(info.resolution)
        self.min, self.max = float(info.min), float(info.max)
        self.tiny = self.smallest_normal = float(info.smallest_normal)
