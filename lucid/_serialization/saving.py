"""`lucid.save`."""

from __future__ import annotations

import io
import os
import warnings
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from lucid._tensor.untracking import user_frame

if TYPE_CHECKING:
    from lucid._serialization import checkpoint, lcd


def save(obj: Any, f: str | os.PathLike[str] | IO[bytes]) -> None:
    """Save tensors, or containers of tensors and plain values, to a path or a binary file.

    The format is safetensors, unless the name ends in `.lcd`. A path is replaced atomically and
    flushed to disk, so a kill or a full disk leaves the previous file whole. If another thread
    changes the tensors meanwhile, the file still loads, and a warning says so.

    >>> import io
    >>> file = io.BytesIO()
    >>> lucid.save({"step": 3, "weight": lucid.ones(2)}, file)
    >>> state = lucid.load(io.BytesIO(file.getvalue()))
    >>> state["step"], state["weight"].tolist()
    (3, [1.0, 1.0])
    """
    from lucid._serialization import checkpoint, lcd

    is_path = isinstance(f, str | bytes | os.PathLike)
    if not is_path and (not hasattr(f, "write") or isinstance(f, io.TextIOBase)):
        raise TypeError(
            "save: expected save(obj, f) with f a path or a file opened with 'wb', "
            f"but f is a {type(f).__name__}"
        )
    path = Path(os.fsdecode(f)) if isinstance(f, str | bytes | os.PathLike) else None
    name = getattr(f, "name", "") if path is None else path
    writer = lcd.Writer(obj) if str(name).lower().endswith(".lcd") else checkpoint.Writer(obj)
    if path is None:
        writer.write(f)
        if hasattr(f, "flush"):
            f.flush()
    else:
        _write_to_path(writer, path)
    if any(stored.has_changed() for stored in writer.arrays.values()):
        warnings.warn(
            "save: tensors changed while they were being written. The file loads, but may mix "
            "values from different moments. To save while training goes on, take "
            "copy.deepcopy(state) first, on the thread that trains.",
            stacklevel=user_frame()[1],
        )


def _write_to_path(writer: checkpoint.Writer | lcd.Writer, path: Path) -> None:
    from lucid._serialization import atomic

    try:
        is_special = path.exists() and not path.is_file()  # a pipe or device is never replaced
        with path.open("wb") if is_special else atomic.replacing(path) as file:
            writer.write(file)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, f"save: {error.strerror}", str(path)) from None
