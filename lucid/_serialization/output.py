"""Writing to whatever file object a user passes, a piece at a time."""

from __future__ import annotations

import contextlib
import io
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from typing import Any

from lucid._serialization.stored import PIECE_BYTES


class Output:
    """Gives a file all that it is handed, in small pieces that no other thread can change."""

    def __init__(self, file: Any) -> None:
        self._file = file

    def write(self, data: Any) -> None:
        view = memoryview(data)
        for start in range(0, len(view), PIECE_BYTES):
            piece = bytes(view[start : start + PIECE_BYTES])
            while piece:
                written = self._file.write(piece)  # an unbuffered file may take only a part
                piece = piece[len(piece) if written is None else written :]


def write_with_seeks(write: Callable[[Any], None], file: Any) -> None:
    """Call `write` on a file in which it can go back, and see that its bytes end up in `file`."""
    if _can_go_back(file):
        return write(file)
    with tempfile.SpooledTemporaryFile(PIECE_BYTES) as temporary:
        spool: Any = temporary
        try:
            write(spool)
            spool.flush()
        except OSError:  # the folder for temporary files is full or read-only
            with contextlib.suppress(OSError):
                temporary.close()
            write(spool := io.BytesIO())
        spool.seek(0)
        shutil.copyfileobj(spool, Output(file), PIECE_BYTES)


def _can_go_back(file: Any) -> bool:
    """Trust only plain files: gzip's say that they can seek, and others hash what passes."""
    if type(file) is io.BytesIO:
        return True
    if type(file) not in (io.BufferedWriter, io.BufferedRandom):
        return False
    if type(file.raw) is not io.FileIO or not file.seekable() or "a" in file.mode:
        return False
    if sys.platform == "win32":
        return "x" in file.mode  # Windows does not tell whether another descriptor appends
    import fcntl

    return not fcntl.fcntl(file, fcntl.F_GETFL) & os.O_APPEND  # as after a shell's >>
