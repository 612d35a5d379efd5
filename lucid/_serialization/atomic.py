"""Replace a file so that a crash at any moment leaves either the old one or the new one."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import stat
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

_SCRATCH_PREFIX = ".lucid-saving-"
_ABANDONED_AFTER_SECONDS = 3600
#: The waits, in seconds, for a reader to let go of the old file.
_PAUSES = (0.01, 0.04, 0.15, 0.3, 0.5, 1.0, 1.0, 1.0, 1.0)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Yield a scratch file to write, which then takes the place of `path`.

    A symbolic link is followed, and an existing file keeps its permissions.
    """
    target = Path(os.path.realpath(path))
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    _remove_abandoned_scratch(target.parent)
    # Made as any new file is, so that it inherits the folder's permissions. `tempfile`'s do not.
    scratch = target.with_name(_SCRATCH_PREFIX + os.urandom(6).hex())
    try:
        with scratch.open("xb") as file:
            # FAT and some network drives have no modes.
            with contextlib.suppress(FileNotFoundError, PermissionError):
                scratch.chmod(stat.S_IMODE(target.stat().st_mode))
            yield file
            file.flush()
            _sync(file.fileno())
    except BaseException:
        with contextlib.suppress(OSError):
            scratch.unlink()
        raise
    try:
        _replace(scratch, target)
    except OSError as error:
        reason = f"{error.strerror or error}. The old file could not be replaced"
        raise OSError(error.errno or errno.EACCES, f"{reason}, {_keep(scratch, target)}") from None
    if os.name == "posix":
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            _sync(folder)
        finally:
            os.close(folder)


def _replace(scratch: Path, target: Path) -> None:
    """Windows, and its shares, refuse while a reader or a virus scanner has either file open."""
    for pause in _PAUSES:
        try:
            return os.replace(scratch, target)
        except OSError as error:
            if not isinstance(error, PermissionError) and error.errno != errno.EBUSY:
                raise
        time.sleep(pause)
    os.replace(scratch, target)


def _keep(scratch: Path, target: Path) -> str:
    """Give finished data a name that no later save clears away, and say where it is."""
    tag = scratch.name.removeprefix(_SCRATCH_PREFIX)
    kept = target.with_name(f"{target.stem}.unsaved-{tag}{target.suffix}")
    try:
        os.rename(scratch, kept)
    except OSError:
        return f"so the new data is in {str(scratch)!r}. Rename that within an hour"
    return f"so the new data is in {str(kept)!r}"


def _sync(descriptor: int) -> None:
    """Wait until a file, or a folder's list of names, is on the disk."""
    try:
        os.fsync(descriptor)
        if sys.platform == "darwin":  # where fsync stops at the drive's cache
            import fcntl

            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # the file system cannot do it
            raise


def _remove_abandoned_scratch(parent: Path) -> None:
    """Free the space taken by saves that were killed. A save in progress keeps writing."""
    for scratch in parent.glob(_SCRATCH_PREFIX + "*"):
        with contextlib.suppress(OSError):
            is_folder = scratch.is_dir()  # as release 0.1.0 leaves
            entries = [scratch, *scratch.iterdir()] if is_folder else [scratch]
            if time.time() - max(e.lstat().st_mtime for e in entries) > _ABANDONED_AFTER_SECONDS:
                shutil.rmtree(scratch) if is_folder else scratch.unlink()
