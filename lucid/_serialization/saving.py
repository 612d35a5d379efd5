"""`lucid.save`."""

from __future__ import annotations

import errno
import io
import os
import warnings
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from lucid._tensor.untracking import user_frame

if TYPE_CHECKING:
    from lucid._serialization import checkpoint, lcd


def save(obj: Any, f: str | os.PathLike[str] | IO[bytes], *, _lenient: bool = False) -> None:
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
    is_path = isinstance(f, str | bytes | os.PathLike)
    if not is_path and (not hasattr(f, "write") or isinstance(f, io.TextIOBase)):
        raise TypeError(
            "save: expected save(obj, f) with f a path or a file opened with 'wb', "
            f"but f is a {type(f).__name__}"
        )
    path = Path(os.fsdecode(f)) if isinstance(f, str | bytes | os.PathLike) else None
    name = getattr(f, "name", "") if path is None else path
    is_lcd, notice = str(name).lower().endswith(".lcd"), ""
    try:
        writer = _writer(obj, is_lcd)
    except TypeError:
        if not _lenient:
            raise
        writer, notice = _lenient_writer(obj, is_lcd)
    if path is None:
        writer.write(f)
        if hasattr(f, "flush"):
            f.flush()
    else:
        _write_to_path(writer, path)
    if notice:
        warnings.warn(notice, stacklevel=user_frame()[1])
    if any(stored.has_changed() for stored in writer.arrays.values()):
        warnings.warn(
            "save: tensors changed while they were being written. The file loads, but may mix "
            "values from different moments. To save while training goes on, take "
            "copy.deepcopy(state) first, on the thread that trains.",
            stacklevel=user_frame()[1],
        )


def _writer(obj: Any, is_lcd: bool) -> checkpoint.Writer | lcd.Writer:
    from lucid._serialization import checkpoint, lcd
    from lucid._serialization.structure import Encoder

    if is_lcd:
        return lcd.Writer(obj)
    return checkpoint.Writer(obj, Encoder(repeat_tied=checkpoint.is_flat(obj)))


def _lenient_writer(obj: Any, is_lcd: bool) -> tuple[checkpoint.Writer | lcd.Writer, str]:
    """Serve `torch.save`. Return a writer, and a warning if anything will load differently."""
    from lucid._serialization import checkpoint, lcd
    from lucid._serialization.lenient import as_data
    from lucid._serialization.whole_models import ModelEncoder, WholeModel

    changes: set[str] = set()
    data = as_data(obj, changes, keep_models=not is_lcd)
    is_flat = checkpoint.is_flat(data.state if type(data) is WholeModel else data)
    encoder = ModelEncoder(repeat_tied=is_flat)
    writer = lcd.Writer(data) if is_lcd else checkpoint.Writer(data, encoder)
    changes.update(f"{name} as its state_dict()" for name in encoder.undescribed)
    sentences = [
        f"save: Lucid's files hold no code, so it saved {', '.join(sorted(changes))}.",
        "That is what load will return.",
        *(f"{name} is not whole because {why}." for name, why in encoder.undescribed.items()),
        *(
            f"It returns {name} as its state_dict() unless weights_only=False."
            for name in sorted(encoder.described)
        ),
    ]
    return writer, " ".join(sentences) if changes else ""


def _write_to_path(writer: checkpoint.Writer | lcd.Writer, path: Path) -> None:
    from lucid._serialization import atomic

    try:
        if path.is_dir():  # which Windows would call a lack of permission
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
        is_special = path.exists() and not path.is_file()  # a pipe or device is never replaced
        with path.open("wb") if is_special else atomic.replacing(path) as file:
            writer.write(file)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, f"save: {error.strerror}", str(path)) from None
