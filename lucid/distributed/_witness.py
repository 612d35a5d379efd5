"""Naming a rank that is killed, which can say nothing itself.

Open MPI and Slurm name it. MPICH's launcher, Hydra, gives only a process id, or nothing after
`os._exit(0)`. There each rank keeps an idle shell, which speaks if the rank vanishes. When Hydra
then ends the other ranks, it ends their shells with them, so that only the first is named.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess


class Witness:
    """Writes `message` to standard error if this process ends without calling `dismiss`."""

    def __init__(self, message: str) -> None:
        self._pipe: int | None = None
        launcher, shell = os.environ.get("PMI_FD", ""), shutil.which("sh")
        if not (shell and launcher.isdecimal() and "MPI_LOCALRANKID" in os.environ):
            return
        read_end, write_end = os.pipe()
        try:
            self._shell = subprocess.Popen(
                [shell, "-c", 'read -r _ || printf "%s\\n" "$1" >&2', "lucid-witness", message],
                stdin=read_end,
                # Hydra acts when this connection closes, so holding it leaves time to speak.
                pass_fds=[int(launcher)],
            )
        except OSError:  # a wrapper closed the connection, or no process can be started
            os.close(write_end)
        else:
            self._pipe = write_end
            os.register_at_fork(after_in_child=self._close)
        os.close(read_end)

    def dismiss(self) -> None:
        if self._pipe is not None:
            with contextlib.suppress(BrokenPipeError):
                os.write(self._pipe, b"\n")
            self._close()
            self._shell.wait()

    def _close(self) -> None:
        if self._pipe is not None:
            os.close(self._pipe)
            self._pipe = None
