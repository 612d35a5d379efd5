"""DLPack capsules to and from NumPy arrays, with the bfloat16 that NumPy's own lack."""

import ctypes
from typing import Any

import numpy as np

from lucid._backend import dtypes

#: DLPack's name for the CPU: its type of device, and its number.
HOST = (1, 0)

_UNSIGNED, _BFLOAT = 1, 4
_is_valid = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Header(ctypes.Structure):
    """The start of a `DLTensor`, and so of a `DLManagedTensor`."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
    )


class _Versioned(ctypes.Structure):
    """The start of a `DLManagedTensorVersioned` of major version 1."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Header),
    )


def _header(capsule: Any) -> _Header:
    if _is_valid(capsule, b"dltensor"):
        return _Header.from_address(_pointer(capsule, b"dltensor"))
    if _is_valid(capsule, b"dltensor_versioned"):
        managed = _Versioned.from_address(_pointer(capsule, b"dltensor_versioned"))
        if managed.version[0] == 1:
            return managed.tensor
    raise RuntimeError(
        "from_dlpack: expected an object with __dlpack__, or a DLPack capsule of version 1 or "
        f"less that has not been used yet, got {type(capsule).__name__}"
    )


def export(array: np.ndarray, **options: Any) -> Any:
    """Return a capsule that shares an array's memory."""
    if array.dtype != dtypes.bfloat16.numpy:
        return array.__dlpack__(**options)
    capsule = array.view(np.uint16).__dlpack__(**options)
    _header(capsule).code = _BFLOAT
    return capsule


class _Producer:
    def __init__(self, capsule: Any) -> None:
        self.capsule = capsule

    def __dlpack__(self, **options: Any) -> Any:
        return self.capsule


def consume(capsule: Any) -> np.ndarray:
    """Return an array that shares the memory in a capsule."""
    header = _header(capsule)
    if (header.code, header.bits) != (_BFLOAT, 16):
        return np.from_dlpack(_Producer(capsule))
    header.code = _UNSIGNED
    try:
        return np.from_dlpack(_Producer(capsule)).view(dtypes.bfloat16.numpy)
    except Exception:
        header.code = _BFLOAT  # the capsule is still good for another library
        raise
