"""Element types, and PyTorch's rules for combining them."""

import builtins
import functools
import importlib
from typing import Any

import numpy as np

from lucid._backend.types import Array
from lucid._native import extension

BOOLEAN, INTEGRAL, FLOATING, COMPLEX = range(4)


class _NativeTypes(dict[Any, "DType"]):
    def __missing__(self, native: Any) -> "DType":
        if isinstance(native, DType):  # that of a meta array
            return native
        if str(native) == "bfloat16" and native == bfloat16.numpy:
            return self.setdefault(native, bfloat16)
        raise KeyError(native)


#: The Lucid dtype of each NumPy dtype and, once MLX is loaded, of each MLX dtype.
BY_NATIVE = _NativeTypes()
BY_NAME: dict[str, "DType"] = {}


class DType:
    """The element type of a tensor, such as `lucid.float32`."""

    __slots__ = ("_kind", "is_complex", "is_floating_point", "itemsize", "name", "numpy")

    def __init__(self, scalar: Any, kind: builtins.int) -> None:
        self.numpy: np.dtype[Any] = np.dtype(scalar)
        self.name = self.numpy.name
        self.itemsize = self.numpy.itemsize
        self.is_floating_point = kind == FLOATING
        self.is_complex = kind == COMPLEX
        self._kind = kind
        BY_NATIVE[self.numpy] = BY_NAME[self.name] = self

    @property
    def is_signed(self) -> builtins.bool:
        return self.numpy.kind not in "bu"

    def to_real(self) -> "DType":
        return {complex64: float32, complex128: float64}.get(self, self)

    def to_complex(self) -> "DType":
        return promote_types(self, complex64)

    def __repr__(self) -> str:
        return f"lucid.{self.name}"

    def __reduce__(self) -> str:
        return self.name


class _BFloat16(DType):
    """Its NumPy dtype comes from ml_dtypes, which takes longer to import than all of Lucid."""

    __module__ = "lucid"

    def __init__(self) -> None:
        self.name, self.itemsize, self._kind = "bfloat16", 2, FLOATING
        self.is_floating_point, self.is_complex = True, False
        BY_NAME[self.name] = self

    @functools.cached_property
    def numpy(self) -> np.dtype[Any]:  # type: ignore[override]
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)


bool = DType(np.bool_, BOOLEAN)
uint8 = DType(np.uint8, INTEGRAL)
uint16 = DType(np.uint16, INTEGRAL)
uint32 = DType(np.uint32, INTEGRAL)
uint64 = DType(np.uint64, INTEGRAL)
int8 = DType(np.int8, INTEGRAL)
int16 = DType(np.int16, INTEGRAL)
int32 = DType(np.int32, INTEGRAL)
int64 = DType(np.int64, INTEGRAL)
float16 = DType(np.float16, FLOATING)
bfloat16: DType = _BFloat16()
float32 = DType(np.float32, FLOATING)
float64 = DType(np.float64, FLOATING)
complex64 = DType(np.complex64, COMPLEX)
complex128 = DType(np.complex128, COMPLEX)

HALVES = (float16, bfloat16)
_default = float32


def get_default_dtype() -> DType:
    """Return the dtype that Python floats become."""
    return _default


def set_default_dtype(d: DType) -> None:
    """Set the dtype that Python floats become, for all threads."""
    global _default
    if not as_dtype(d).is_floating_point:
        raise TypeError(f"set_default_dtype: expected a floating-point dtype, got {d}")
    _default = as_dtype(d)
    if extension is not None:
        extension.forget_shortcuts()


def dtype_of(array: Array) -> DType:
    """Return the dtype of a NumPy or MLX array."""
    try:
        return BY_NATIVE[array.dtype]
    except KeyError:
        raise TypeError(f"a tensor cannot hold elements of type {array.dtype}") from None


def is_supported(native: np.dtype[Any]) -> builtins.bool:
    """Tell whether a tensor can hold elements of a NumPy dtype."""
    return native in BY_NATIVE or (native.name == "bfloat16" and native.isnative)


def as_dtype(spec: Any) -> DType:
    """Accept a Lucid dtype, a Python number type, or NumPy's name or type for one."""
    if isinstance(spec, DType):
        return spec
    if isinstance(spec, str) and spec in BY_NAME:
        return BY_NAME[spec]
    try:
        if spec is not None:
            return BY_NATIVE[np.dtype(spec)]
    except (KeyError, TypeError, ValueError):
        pass
    raise TypeError(f"expected a dtype such as lucid.float32, got {spec!r}")


def dtype_of_number(number: Any) -> DType:
    """Return the dtype that a Python number has when nothing else decides."""
    if isinstance(number, builtins.bool):
        return bool
    if isinstance(number, int):
        return int64
    return _default.to_complex() if isinstance(number, complex) else _default


def promote_types(type1: DType, type2: DType) -> DType:
    """Return the smallest dtype of the higher kind that holds both.

    >>> lucid.promote_types(lucid.int64, lucid.float16)
    lucid.float16
    """
    if type1 is type2:
        return type1
    low, high = (type1, type2) if type1._kind <= type2._kind else (type2, type1)
    if low._kind < high._kind:
        return complex128 if low is float64 else high
    if low in HALVES and high in HALVES:
        return float32
    if high._kind == INTEGRAL:
        common = BY_NATIVE[np.promote_types(low.numpy, high.numpy)]
        return common if common._kind == INTEGRAL else int64
    return low if low.itemsize > high.itemsize else high


def outrank(strong: DType | None, weak: DType | None) -> DType | None:
    """Combine two classes of operand: the weak one counts only if its kind is higher."""
    if strong is None or weak is None:
        return strong or weak
    if weak._kind <= strong._kind:
        return strong
    return strong.to_complex() if strong.is_floating_point else weak


def can_cast(from_: DType, to: DType) -> builtins.bool:
    """Tell whether a result of one dtype may be written into a tensor of another."""
    return from_._kind <= to._kind


def is_inexact(dtype: DType) -> builtins.bool:
    """Tell whether values of this dtype can carry a gradient."""
    return dtype._kind >= FLOATING


class finfo:
    """The limits of a floating-point dtype."""

    def __init__(self, type: DType | None = None) -> None:
        dtype = _default if type is None else as_dtype(type)
        if not is_inexact(dtype):
            raise TypeError(f"finfo: {dtype} is not a floating-point dtype; use iinfo")
        info = (importlib.import_module("ml_dtypes") if dtype is bfloat16 else np).finfo(
            dtype.numpy
        )
        self.dtype, self.bits = dtype.to_real().name, int(info.bits)
        self.eps, self.resolution = float(info.eps), float(info.resolution)
        self.min, self.max = float(info.min), float(info.max)
        self.tiny = self.smallest_normal = float(info.smallest_normal)

    def __repr__(self) -> str:
        return f"finfo(min={self.min:g}, max={self.max:g}, eps={self.eps:g}, dtype={self.dtype})"


class iinfo:
    """The limits of an integer dtype."""

    def __init__(self, type: DType) -> None:
        dtype = as_dtype(type)
        if dtype._kind != INTEGRAL:
            raise TypeError(f"iinfo: {dtype} is not an integer dtype")
        info = np.iinfo(dtype.numpy)
        self.dtype, self.bits, self.min, self.max = dtype.name, info.bits, info.min, info.max

    def __repr__(self) -> str:
        return f"iinfo(min={self.min}, max={self.max}, dtype={self.dtype})"
