"""Replace a file so that a crash at any moment leaves either the old one or the new one."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

_SCRATCH_PREFIX = ".lucid-saving-"
_ABANDONED_AFTER_SECONDS = 3600


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path to write, which then takes the place of `path`.

    A symbolic link is followed, and an existing file keeps its permissions.
    """
    target = Path(os.path.realpath(path))
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    _remove_abandoned_scratch(target.parent)
    # A folder, because the safetensors writer puts a temporary file beside its output.
    folder = Path(tempfile.mkdtemp(prefix=_SCRATCH_PREFIX, dir=target.parent))
    try:
        scratch = folder / "partial"
        scratch.touch()  # shows which permissions the umask gives a new file
        mode = stat.S_IMODE((target if target.exists() else scratch).stat().st_mode)
        yield scratch
        with contextlib.suppress(PermissionError):  # FAT and some network drives have no modes
            scratch.chmod(mode)
        _flush(scratch)
        os.replace(scratch, target)
        if os.name == "posix":
            _flush(target.parent)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _flush(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
    try:
        os.fsync(descriptor)
        if sys.platform == "darwin":  # where fsync stops at the drive's cache
            import fcntl

            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # the file system cannot do it
            raise
    finally:
        os.close(descriptor)


def _remove_abandoned_scratch(parent: Path) -> None:
    """Free the space taken by saves that were killed. A save in progress keeps writing."""
    for folder in parent.glob(_SCRATCH_PREFIX + "*"):
        with contextlib.suppress(OSError):
            last_write = max(entry.lstat().st_mtime for entry in [folder, *folder.iterdir()])
            if time.time() - last_write > _ABANDONED_AFTER_SECONDS:
                shutil.rmtree(folder)
