"""How many threads are worth running in this process."""

import contextlib
import math
import os
from collections.abc import Iterator


def default_thread_count() -> int:
    """Return the count asked for in the environment, or else the usable physical cores."""
    for variable in ("LUCID_NUM_THREADS", "OMP_NUM_THREADS"):
        with contextlib.suppress(ValueError):
            if (count := int(os.environ.get(variable, "").split(",")[0])) > 0:
                return min(count, 256)
    return max(1, min([physical_cores(), *map(math.ceil, cpu_quotas())]))


def _read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def physical_cores(root: str = "") -> int:
    """Count the cores that affinity allows. Hardware threads of one core share its vector units."""
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    topology = root + "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    return len({_read(topology.format(cpu)) or cpu for cpu in os.sched_getaffinity(0)})


def cpu_quotas(root: str = "") -> Iterator[float]:
    """Yield, in cores, the limit of each control group (version 1 or 2) that holds this process."""
    for line in _read(root + "/proc/self/cgroup").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        parts = path.rstrip("/").split("/")
        for depth in range(len(parts)):
            group = f"{root}/sys/fs/cgroup/{controllers}" + "/".join(parts[: depth + 1])
            if controllers:
                limit = _read(group + "/cpu.cfs_quota_us") + _read(group + "/cpu.cfs_period_us")
            else:
                limit = _read(group + "/cpu.max")
            with contextlib.suppress(ValueError):  # no such file, or "max"
                quota, period = map(int, limit.split())
                if quota > 0 and period > 0:
                    yield quota / period
