"""Lucid's own format: a safetensors file whose metadata has a version, structure and checksums."""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np

from lucid._serialization import container
from lucid._serialization.container import Arrays, Metadata, to_json
from lucid._serialization.output import write_with_seeks
from lucid._serialization.placement import Placer
from lucid._serialization.source import (
    MAX_HEADER_BYTES,
    LoadError,
    Source,
    brief,
    warn_of_stand_ins,
)
from lucid._serialization.stored import first_checksum
from lucid._serialization.structure import Decoder, Encoder
from lucid._tensor import Tensor

FORMAT_VERSION = 1

_VERSION, _STRUCTURE, _CHECKSUMS = _KEYS = ("lucid.version", "lucid.structure", "lucid.checksums")
_RESCUE = "Pass verify=False to load it regardless"


def is_flat(obj: Any) -> bool:
    """Tell a `state_dict`, which other libraries can open."""
    return isinstance(obj, dict) and all(
        isinstance(key, str) and isinstance(value, Tensor) for key, value in list(obj.items())
    )


class Writer:
    """An object that has been found fit to save."""

    def __init__(self, obj: Any, encoder: Encoder) -> None:
        self._structure = to_json(encoder.encode(obj))
        # The widest elements come first, so that every array is aligned.
        self.arrays = dict(sorted(encoder.arrays.items(), key=lambda item: -item[1].dtype.itemsize))
        self._room = len(self._header(dict.fromkeys(self.arrays, 2**32 - 1)))
        if self._room > MAX_HEADER_BYTES:
            raise ValueError(
                f"save: the object's names, numbers and strings take {self._room} bytes, and the "
                f"limit is {MAX_HEADER_BYTES}. Turn long lists of numbers into tensors."
            )

    def write(self, file: Any) -> None:
        write_with_seeks(self._write, file)

    def _write(self, file: Any) -> None:
        """Fill the header in last, when the checksums of what was really written are known."""
        start, checksums = file.tell(), {}
        file.write(bytes(8 + self._room))
        for name, stored in self.arrays.items():
            for piece in stored.pieces():
                file.write(piece)
            checksums[name] = stored.checksum()
        end = file.tell()
        file.seek(start)
        file.write(self._room.to_bytes(8, "little") + self._header(checksums).ljust(self._room))
        file.seek(end)

    def _header(self, checksums: dict[str, int]) -> bytes:
        metadata = {
            "format": "pt",  # tells the transformers package that weights are as in PyTorch
            _VERSION: str(FORMAT_VERSION),
            _STRUCTURE: self._structure,
            _CHECKSUMS: to_json(_checksums(checksums, self._structure)),
        }
        return container.header(self.arrays, metadata)


def read(source: Source, placer: Placer, verify: bool) -> Any:
    """Read any safetensors file, whoever wrote it."""
    arrays, metadata = container.read(source)
    if not any(key in metadata for key in _KEYS):
        return _foreign(arrays, metadata, placer)
    _check_version(metadata)
    if verify:
        _verify(arrays, metadata)
    tree = container.parse_json(metadata[_STRUCTURE], "its structure")
    decoder = Decoder(arrays, placer)
    if placer.makes_models:
        from lucid._serialization.whole_models import ModelDecoder

        decoder = ModelDecoder(arrays, placer)
    result = decoder.decode(tree)
    warn_of_stand_ins(decoder.stand_ins)
    return result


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


def _checksums(tensors: dict[str, int], structure: str) -> dict[str, Any]:
    return {"structure": zlib.crc32(structure.encode(errors="replace")), "tensors": tensors}


def _checksum(array: np.ndarray) -> int:
    first = first_checksum(array.dtype, array.shape)
    return zlib.crc32(array.reshape(-1).view(np.uint8).data, first)


def _verify(arrays: Arrays, metadata: Metadata) -> None:
    found = {name: _checksum(array) for name, array in arrays.items()}
    actual = _checksums(found, metadata[_STRUCTURE])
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
