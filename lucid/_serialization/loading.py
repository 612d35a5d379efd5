"""`lucid.load`: tell a file's format from its first bytes, and hand it to that reader."""

from __future__ import annotations

import io
import os
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from lucid._serialization.source import LoadError, Source

if TYPE_CHECKING:
    from lucid._serialization.placement import MapLocation, Placer

_PYTORCH_STREAM_MAGIC = b"\x8a\x0a" + 0x1950A86A20F9469CFC6C.to_bytes(10, "little")
_IMPOSTORS = {
    b"version https://git-lfs": "a Git LFS pointer, not the file itself. Run `git lfs pull`",
    b"/annex/objects/": "a git-annex pointer, not the file itself. Run `git annex get`",
    b"<": "an HTML or XML page, probably an error from a failed download. Download it again",
    b"\x1f\x8b": "compressed with gzip. Unpack it first",
    b"\x93NUMPY": "a NumPy .npy file. Use numpy.load",
    b"\x89HDF": "an HDF5 file, which Lucid does not read",
    b"GGUF": "a GGUF file, which Lucid does not read",
}


def load(
    f: str | os.PathLike[str] | IO[bytes],
    map_location: MapLocation = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    verify: bool = True,
) -> Any:
    """Load a checkpoint from a path, a model's folder or a binary file, running no code from it.

    It reads safetensors (also in shards), PyTorch's `.pt` and the legacy `.lcd`, told apart by
    content. A damaged, unsafe or unknown file raises `lucid.LoadError`.

    Args:
        f: The file, an index of shards, or a folder that holds either.
        map_location: A device for all tensors, a dict from saved device to new device, or
            `fn(tensor, saved_device)` that returns a tensor or None. By default a tensor saved
            from a GPU goes to "gpu" if there is one, and otherwise to "cpu".
        weights_only: If False, a whole model that `lucid.torch.save` wrote is rebuilt from classes
            that are already imported. Otherwise it gives its `state_dict`. No value runs code.
        mmap: Accepted for PyTorch's sake. Tensors are always read into memory.
        verify: Whether to refuse a file whose checksums are wrong.
    """
    from lucid._serialization.placement import Placer

    placer = Placer(map_location, makes_models=weights_only is not None and not weights_only)
    is_path = isinstance(f, str | bytes | os.PathLike)
    if not is_path and (not hasattr(f, "read") or isinstance(f, io.TextIOBase)):
        raise TypeError(f"load: expected a path or a file opened with 'rb', got {type(f).__name__}")
    try:
        if isinstance(f, str | bytes | os.PathLike):
            return _load_path(Path(os.fsdecode(f)), placer, verify)
        return _load_file(f, None, placer, verify)
    except LoadError as error:
        name = f if is_path else getattr(f, "name", None)
        what = (
            repr(os.fsdecode(name)) if isinstance(name, str | bytes | os.PathLike) else "the file"
        )
        raise LoadError(f"load: cannot read {what}: {error}.") from None


def _load_path(path: Path, placer: Placer, verify: bool) -> Any:
    from lucid._serialization import shards

    if path.is_dir():
        return _load_part(shards.find_weights(path), path, placer, verify)
    with path.open("rb") as file:
        return _load_file(file, path.parent, placer, verify)


def _load_part(path: Path, folder: Path | None, placer: Placer, verify: bool) -> Any:
    """Load a file other than the one that the user named, and name it in errors."""
    try:
        with path.open("rb") as file:
            return _load_file(file, folder, placer, verify)
    except LoadError as error:
        raise LoadError(f"{path.name!r}: {error}") from None


def _load_file(file: IO[bytes], folder: Path | None, placer: Placer, verify: bool) -> Any:
    from lucid._serialization import checkpoint, shards

    source = Source(file)
    head = source.peek(512)
    # The first bytes of a safetensors file are a length, so they can look like anything else.
    if head[8:9] == b"{" and head[4:8] == bytes(4):
        return checkpoint.read(source, placer, verify)
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06", b"\x80")):
        return _load_pickled(source, head, placer, verify)
    if _as_text(head).startswith(b"{"):
        return shards.read(source, folder, lambda path: _load_part(path, None, placer, verify))
    if head[8:10] == b'{"':
        return checkpoint.read(source, placer, verify)  # which reports the impossible length
    raise LoadError(_diagnose(head, source.size))


def _load_pickled(source: Source, head: bytes, placer: Placer, verify: bool) -> Any:
    from lucid._serialization import lcd, pytorch

    if head.startswith(b"PK"):
        return pytorch.read_zip(source, placer, verify)
    if _PYTORCH_STREAM_MAGIC in head[:24]:
        return pytorch.read_stream(source, placer)
    return lcd.read(source, placer)


def _as_text(head: bytes) -> bytes:
    """Drop byte-order marks, the zeros of UTF-16 and leading space."""
    return head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff \t\r\n")


def _diagnose(head: bytes, size: int) -> str:
    if size == 0:
        return "it is empty, or is a file object that is already at its end"
    if size <= 8:
        return f"it is truncated: it holds only {size} bytes"
    if not any(head):
        return "it starts with zeros, as a crash or an unfinished download leaves a file"
    for start, what in _IMPOSTORS.items():
        if _as_text(head).startswith(start):
            return f"it is {what}"
    return f"it is not safetensors, PyTorch, .lcd or a JSON index. It starts with {head[:40]!r}"
