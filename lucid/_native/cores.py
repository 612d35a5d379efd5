"""How many threads are worth running in this process."""

import contextlib
import ctypes
import math
import os
import struct
import sys
from typing import Any

from lucid._native.control_groups import cpu_quotas, read


def default_thread_count() -> int:
    """Return the count asked for in the environment, or else the usable physical cores."""
    for variable in ("LUCID_NUM_THREADS", "OMP_NUM_THREADS"):
        with contextlib.suppress(ValueError):
            if (count := int(os.environ.get(variable, "").split(",")[0])) > 0:
                return min(count, 256)
    return max(1, min([physical_cores(), *map(math.ceil, cpu_quotas())]))


def physical_cores(root: str = "") -> int:
    """Count the cores that affinity allows. Hardware threads of one core share its vector units."""
    count = 0
    if sys.platform == "darwin":
        count = _performance_cores(ctypes.CDLL(None))
    elif sys.platform == "win32":
        count = _windows_cores(ctypes.WinDLL("kernel32"))
    elif hasattr(os, "sched_getaffinity"):
        topology = root + "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
        count = len({read(topology.format(cpu)) or cpu for cpu in os.sched_getaffinity(0)})
    return count or os.cpu_count() or 1


def _performance_cores(libc: Any) -> int:
    """Leave out a Mac's efficiency cores, for which every kernel would wait."""
    for name in (b"hw.perflevel0.physicalcpu", b"hw.physicalcpu"):  # the first needs macOS 12
        count, size = ctypes.c_int(), ctypes.c_size_t(ctypes.sizeof(ctypes.c_int))
        pointers = ctypes.pointer(count), ctypes.pointer(size)
        if libc.sysctlbyname(name, *pointers, None, ctypes.c_size_t(0)) == 0:
            return count.value
    return 0


def _windows_cores(kernel32: Any) -> int:
    allowed, installed = ctypes.c_size_t(), ctypes.c_size_t()
    this_process = ctypes.c_void_p(-1)
    kernel32.GetProcessAffinityMask(this_process, ctypes.byref(allowed), ctypes.byref(installed))
    size = ctypes.c_uint32()
    kernel32.GetLogicalProcessorInformation(None, ctypes.byref(size))
    table = ctypes.create_string_buffer(size.value)
    kernel32.GetLogicalProcessorInformation(table, ctypes.byref(size))
    # Each SYSTEM_LOGICAL_PROCESSOR_INFORMATION has a mask and a kind, which is 0 for a core.
    rows = struct.iter_unpack("Ni2Q", table)
    return sum(kind == 0 and mask & allowed.value != 0 for mask, kind, *_ in rows)
