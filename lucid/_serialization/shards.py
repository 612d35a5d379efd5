"""Weights split over several files, with a JSON index that says which file holds each."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from lucid._serialization.container import parse_json
from lucid._serialization.source import MAX_HEADER_BYTES, LoadError, Source, brief

_WEIGHT_FILES = ("*.safetensors.index.json", "*.safetensors", "*.bin.index.json", "*model.bin")


def find_weights(folder: Path) -> Path:
    """Return the one index or weight file in a model's folder."""
    for pattern in _WEIGHT_FILES:
        found = sorted(path for path in folder.glob(pattern) if not path.name.startswith("."))
        if len(found) > 1 or (found and "-of-0" in found[0].name):
            names = ", ".join(path.name for path in found[:5])
            raise LoadError(f"it is a folder with no single index of its files ({names}). Name one")
        if found:
            return found[0]
    raise LoadError("it is a folder with no .safetensors file or index of shards in it")


def read(source: Source, folder: Path | None, load_shard: Callable[[Path], Any]) -> dict[str, Any]:
    if source.size > MAX_HEADER_BYTES:
        raise LoadError(f"it is a JSON file beyond the limit of {MAX_HEADER_BYTES} bytes")
    match parse_json(source.read(source.size), "this index of shards"):
        case {"weight_map": dict(files)} if all(isinstance(file, str) for file in files.values()):
            pass
        case _:
            raise LoadError('it is a JSON file, but not an index of shards with a "weight_map"')
    if folder is None:
        raise LoadError("it is an index of shards. Pass its path, so that they can be found")
    paths = {file: _locate(folder, file) for file in files.values()}
    shards = {file: load_shard(path) for file, path in paths.items()}
    for name, file in files.items():
        if not isinstance(shards[file], dict) or name not in shards[file]:
            raise LoadError(f"shard {brief(file)} lacks {brief(name)}, which the index puts there")
    for file, shard in shards.items():
        if unlisted := [name for name in shard if name not in files]:
            raise LoadError(
                f"shard {brief(file)} holds {brief(unlisted[0])}, but the index does not"
            )
    return {name: shards[file][name] for name, file in files.items()}


def _locate(folder: Path, file: str) -> Path:
    if Path(file).name != file or not file.isprintable() or len(file.encode()) > 255:
        raise LoadError(f"its shard {brief(file)} is not the name of a file beside the index")
    if not (folder / file).is_file():
        raise LoadError(f"its shard {brief(file)} is missing from {str(folder)!r}")
    return folder / file
