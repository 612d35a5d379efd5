"""`lucid.save`."""

from __future__ import annotations

import io
import os
from pathlib import Path
from typing import IO, Any


def save(obj: Any, f: str | os.PathLike[str] | IO[bytes]) -> None:
    """Save tensors, or containers of tensors and plain values, to a path or a binary file.

    The format is safetensors, unless the name ends in `.lcd`. A path is replaced atomically and
    flushed to disk, so a kill or a full disk leaves the previous file whole.

    >>> import io
    >>> file = io.BytesIO()
    >>> lucid.save({"step": 3, "weight": lucid.ones(2)}, file)
    >>> state = lucid.load(io.BytesIO(file.getvalue()))
    >>> state["step"], state["weight"].tolist()
    (3, [1.0, 1.0])
    """
    if isinstance(f, str | bytes | os.PathLike):
        path = Path(os.fsdecode(f))
        try:
            _save_to_path(obj, path)
        except OSError as error:
            if error.errno is None:
                raise
            raise OSError(error.errno, f"save: {error.strerror}", str(path)) from None
    elif hasattr(f, "write") and not isinstance(f, io.TextIOBase):
        _save_to_file(obj, f)
    else:
        raise TypeError(
            "save: expected save(obj, f) with f a path or a file opened with 'wb', "
            f"but f is a {type(f).__name__}"
        )


def _save_to_path(obj: Any, path: Path) -> None:
    from lucid._serialization import atomic, checkpoint, container

    if path.exists() and not path.is_file():  # a pipe or a device, which must not be replaced
        with path.open("wb") as file:
            _save_to_file(obj, file)
    elif _asks_for_lcd(path):
        data = _serialize(obj, path)
        with atomic.replacing(path) as scratch:
            scratch.write_bytes(data)
    else:
        arrays, metadata = checkpoint.encode(obj)
        with atomic.replacing(path) as scratch:
            container.write(arrays, metadata, scratch)


def _save_to_file(obj: Any, file: Any) -> None:
    data = memoryview(_serialize(obj, getattr(file, "name", "")))
    while data:
        written = file.write(data)  # an unbuffered file may take only a part
        data = data[len(data) if written is None else written :]
    if hasattr(file, "flush"):
        file.flush()


def _serialize(obj: Any, name: object) -> bytes:
    from lucid._serialization import checkpoint, container, lcd

    return (
        lcd.serialize(obj) if _asks_for_lcd(name) else container.serialize(*checkpoint.encode(obj))
    )


def _asks_for_lcd(name: object) -> bool:
    return str(name).lower().endswith(".lcd")
