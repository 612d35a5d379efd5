"""Lucid's own format: a safetensors file whose metadata has a version, structure and checksums."""

from __future__ import annotations

import json
import zlib
from typing import Any

import numpy as np

from lucid._serialization import container
from lucid._serialization.container import Arrays, Metadata
from lucid._serialization.placement import Placer
from lucid._serialization.source import MAX_HEADER_BYTES, LoadError, Source, brief
from lucid._serialization.structure import Decoder, Encoder
from lucid._tensor import Tensor

FORMAT_VERSION = 1

_VERSION, _STRUCTURE, _CHECKSUMS = _KEYS = ("lucid.version", "lucid.structure", "lucid.checksums")
_ENTRY_BYTES = 100  # the room that an array's dtype, offsets and punctuation take in the header
_RESCUE = "Pass verify=False to load it regardless"


def encode(obj: Any) -> tuple[Arrays, Metadata]:
    is_flat = isinstance(obj, dict) and all(
        isinstance(key, str) and isinstance(value, Tensor) for key, value in obj.items()
    )
    encoder = Encoder(repeat_tied=is_flat)
    structure = _to_json(encoder.encode(obj))
    metadata = {
        "format": "pt",  # tells the transformers package that weights are laid out as in PyTorch
        _VERSION: str(FORMAT_VERSION),
        _STRUCTURE: structure,
        _CHECKSUMS: _to_json(_checksums(encoder.arrays, structure)),
    }
    shapes = {name: array.shape for name, array in encoder.arrays.items()}
    header_bytes = len(_to_json([metadata, shapes])) + _ENTRY_BYTES * len(shapes)
    if header_bytes > MAX_HEADER_BYTES:
        raise ValueError(
            f"save: the object's names, numbers and strings take {header_bytes} bytes, and the "
            f"limit is {MAX_HEADER_BYTES}. Turn long lists of numbers into tensors."
        )
    return encoder.arrays, metadata


def read(source: Source, placer: Placer, verify: bool) -> Any:
    """Read any safetensors file, whoever wrote it."""
    arrays, metadata = container.read(source)
    if not any(key in metadata for key in _KEYS):
        return _foreign(arrays, metadata, placer)
    _check_version(metadata)
    if verify:
        _verify(arrays, metadata)
    tree = container.parse_json(metadata[_STRUCTURE], "its structure")
    return Decoder(arrays, placer).decode(tree)


def _foreign(arrays: Arrays, metadata: Metadata, placer: Placer) -> dict[str, Tensor]:
    # safetensors' `save_model` drops a tied weight, and notes `dropped name: kept name`.
    ties = {name: kept for name, kept in metadata.items() if "." in name and kept in arrays}
    names = {name: name for name in arrays} | {k: v for k, v in ties.items() if k not in arrays}
    file = object()
    return {name: placer.tensor((file, kept), arrays[kept]) for name, kept in names.items()}


def _check_version(metadata: Metadata) -> None:
    version = metadata.get(_VERSION, "")
    if version.isdecimal() and len(version) < 10 and int(version) > FORMAT_VERSION:
        raise LoadError(
            f"it has format version {version}, and this release of Lucid reads up to version "
            f"{FORMAT_VERSION}. Upgrade Lucid"
        )
    for key in _KEYS:
        if key not in metadata:
            raise LoadError(f"it is damaged: its metadata lacks {key!r}")
    if version != str(FORMAT_VERSION):
        raise LoadError(f"it is damaged: its format version is {brief(version)}")


def _checksums(arrays: Arrays, structure: str) -> dict[str, Any]:
    return {
        "structure": zlib.crc32(structure.encode(errors="replace")),
        "tensors": {name: _checksum(array) for name, array in arrays.items()},
    }


def _checksum(array: np.ndarray) -> int:
    description = f"{array.dtype.name}[{','.join(map(str, array.shape))}]"
    return zlib.crc32(array.reshape(-1).view(np.uint8).data, zlib.crc32(description.encode()))


def _verify(arrays: Arrays, metadata: Metadata) -> None:
    actual = _checksums(arrays, metadata[_STRUCTURE])
    match container.parse_json(metadata[_CHECKSUMS], "its list of checksums"):
        case {"structure": structure, "tensors": dict(tensors)}:
            altered = [
                f"tensor {brief(name)}"
                for name in tensors | arrays
                if tensors.get(name) != actual["tensors"].get(name)
            ]
            if structure != actual["structure"]:
                altered.append("the structure")
        case _:
            raise LoadError(f"its list of checksums is damaged. {_RESCUE}")
    if altered:
        others = f" and {len(altered) - 3} more" if len(altered) > 3 else ""
        raise LoadError(
            f"it was altered or damaged after it was saved: the checksum is wrong for "
            f"{', '.join(altered[:3])}{others}. {_RESCUE}"
        )


def _to_json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False)
