"""The safetensors container: named arrays, and metadata that maps text to text.

We write and read it ourselves, to stream between any file object and the arrays, to checksum the
very bytes that are written, and to say exactly what is wrong with a bad file.
"""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from lucid._serialization.source import MAX_HEADER_BYTES, LoadError, Source, brief, is_count

Arrays = dict[str, np.ndarray]
Metadata = dict[str, str]

METADATA_KEY = "__metadata__"
DTYPE_NAMES = {
    "BOOL": "bool",
    "U8": "uint8",
    "U16": "uint16",
    "U32": "uint32",
    "U64": "uint64",
    "I8": "int8",
    "I16": "int16",
    "I32": "int32",
    "I64": "int64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "BF16": "bfloat16",
    "F16": "float16",
    "F32": "float32",
    "F64": "float64",
    "C64": "complex64",
}


def numpy_dtype(name: str) -> np.dtype:
    if name.startswith(("bfloat", "float8")):
        import ml_dtypes  # slow to import, and seldom needed

        return np.dtype(getattr(ml_dtypes, name))
    return np.dtype(name)


def header(arrays: Mapping[str, Any], metadata: Metadata) -> bytes:
    """Return the header for arrays whose bytes follow in this order, without its length."""
    codes = {name: code for code, name in DTYPE_NAMES.items()}
    fields: dict[str, Any] = {METADATA_KEY: metadata}
    end = 0
    for name, array in arrays.items():
        begin, end = end, end + math.prod(array.shape) * array.dtype.itemsize
        code = codes[array.dtype.name]
        fields[name] = {"dtype": code, "shape": array.shape, "data_offsets": [begin, end]}
    text = to_json(fields).encode()
    return text + b" " * (-len(text) % 8)


def to_json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False)


class _Entry(NamedTuple):
    begin: int
    end: int
    name: str
    dtype: np.dtype
    shape: list[int]


def read(source: Source) -> tuple[Arrays, Metadata]:
    """Read a whole file, having checked its header against its size."""
    header = _read_header(source)
    metadata = header.pop(METADATA_KEY, None) or {}
    if not isinstance(metadata, dict) or not all(isinstance(v, str) for v in metadata.values()):
        raise LoadError("its header is damaged: the metadata is not text")
    entries = sorted(_entry(name, fields) for name, fields in header.items())
    _check_layout(entries, source.remaining)
    arrays = {entry.name: _read_array(source, entry) for entry in entries}
    return {name: arrays[name] for name in header}, metadata


def parse_json(text: str | bytes, what: str) -> Any:
    """Parse JSON from a file, refusing a repeated key, which could be read in two ways."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        result: dict[str, Any] = {}
        for key, value in pairs:
            if key in result and result[key] != value:
                raise ValueError(f"{brief(key)} is given two different values")
            result[key] = value
        return result

    try:
        return json.loads(text, object_pairs_hook=unique)
    except RecursionError:
        raise LoadError(f"{what} is nested too deeply") from None
    except ValueError as error:
        raise LoadError(f"{what} is damaged: it is not valid JSON ({error})") from None


def _read_header(source: Source) -> dict[str, Any]:
    length = int.from_bytes(source.read(8), "little")
    if length > source.remaining:
        raise LoadError(
            f"it is truncated or damaged: its header claims {length} bytes, "
            f"but the file holds only {source.size}"
        )
    if length > MAX_HEADER_BYTES:
        raise LoadError(f"its header takes {length} bytes; the limit is {MAX_HEADER_BYTES}")
    header = parse_json(source.read(length), "its header")
    if not isinstance(header, dict):
        raise LoadError("its header is damaged: it is not a JSON object")
    return header


def _entry(name: str, fields: Any) -> _Entry:
    match fields:
        case {"dtype": str(code), "shape": list(shape), "data_offsets": [begin, end]} if len(
            shape
        ) <= 64 and all(map(is_count, [*shape, begin, end])):
            if code not in DTYPE_NAMES:
                raise LoadError(f"tensor {brief(name)} has the unknown dtype {brief(code)}")
            dtype = numpy_dtype(DTYPE_NAMES[code])
            if math.prod(shape) * dtype.itemsize != end - begin:
                raise LoadError(
                    f"its header is damaged: tensor {brief(name)} claims shape {tuple(shape)} "
                    f"of {dtype}, but has {end - begin} bytes"
                )
            return _Entry(begin, end, name, dtype, shape)
    raise LoadError(f"its header is damaged: {brief(name)} has no valid dtype, shape and offsets")


def _check_layout(entries: list[_Entry], available: int) -> None:
    position = 0
    for entry in entries:
        if entry.begin != position:
            raise LoadError(
                f"its header is damaged: tensor {brief(entry.name)} starts at byte "
                f"{entry.begin}, but the data before it ends at {position}"
            )
        position = entry.end
    if position > available:
        raise LoadError(
            f"it is truncated: its header claims {position} bytes of tensors, "
            f"but the file holds only {available}"
        )
    if position < available:
        raise LoadError(f"it is damaged: {available - position} bytes follow its last tensor")


def _read_array(source: Source, entry: _Entry) -> np.ndarray:
    try:
        return source.read_buffer(entry.end - entry.begin).view(entry.dtype).reshape(entry.shape)
    except ValueError as error:  # an empty tensor whose other sizes overflow
        raise LoadError(f"its header is damaged: tensor {brief(entry.name)}: {error}") from None
