"""The limits that a container, or any other control group of Linux, puts on this process."""

import contextlib
import os
from collections.abc import Iterator


def read(path: str) -> str:
    """Return the text of one of the kernel's files, or "" if there is none."""
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def _groups(controller: str, root: str) -> Iterator[str]:
    """Yield the folder of each group, of version 1 or 2, that holds this process."""
    for line in read(root + "/proc/self/cgroup").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            parts = path.rstrip("/").split("/")
            for depth in range(len(parts)):
                yield f"{root}/sys/fs/cgroup/{controllers}" + "/".join(parts[: depth + 1])


def cpu_quotas(root: str = "") -> Iterator[float]:
    """Yield each limit on processor time, in cores."""
    for group in _groups("cpu", root):
        files = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        with contextlib.suppress(ValueError):  # no such file, or "max"
            quota, period = map(int, "".join(read(f"{group}/{name}") for name in files).split())
            if quota > 0 and period > 0:
                yield quota / period


def memory_limits(root: str = "") -> Iterator[int]:
    """Yield each limit on memory, in bytes."""
    for group in _groups("memory", root):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            with contextlib.suppress(ValueError):
                yield int(read(f"{group}/{name}"))
