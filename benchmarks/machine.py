#!/usr/bin/env python
"""Name the processor, and measure its peak rate of float32 arithmetic. Needs a C compiler."""

import ctypes
import os
import platform
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Enough independent chains of multiply-adds, in registers, to keep every arithmetic unit busy.
SOURCE = """
#if defined(__AVX512F__)
enum { lanes = 16, chains = 12 };
#elif defined(__AVX__)
enum { lanes = 8, chains = 12 };
#elif defined(__aarch64__)
enum { lanes = 4, chains = 24 };
#else
enum { lanes = 4, chains = 12 };
#endif
typedef float Vector __attribute__((vector_size(4 * lanes)));
volatile float source = 0.5f, sink;

double count_flops(long rounds) {
    Vector sums[chains], x = (Vector){0} + source;
    for (int i = 0; i < chains; ++i) sums[i] = x + source;
    for (long k = 0; k < rounds; ++k) {
#pragma GCC unroll 24
        for (int i = 0; i < chains; ++i) sums[i] = sums[i] * x + x;
    }
    for (int i = 1; i < chains; ++i) sums[0] += sums[i];
    for (int i = 0; i < lanes; ++i) sink += sums[0][i];
    return 2.0 * lanes * chains * rounds;
}
"""


def cpu_name() -> str:
    if sys.platform == "darwin":
        command = ["sysctl", "-n", "machdep.cpu.brand_string"]
        return subprocess.check_output(command, text=True).strip()
    lines = [line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines()]
    facts = {key.strip(): value.strip() for key, _, value in lines}
    if "model name" not in facts or "model" not in facts:
        return platform.machine()
    return f"{facts['model name']} (family {facts['cpu family']}, model {facts['model']})"


def peak_gflops(threads: int) -> float:
    """Return the best of 20 short runs on this many threads."""
    x86 = platform.machine() == "x86_64"
    flags = ["-O2", "-ffp-contract=fast", "-shared", "-fPIC"]
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "peak.so")
        command = [os.environ.get("CC", "cc"), *flags, *["-march=native"] * x86, "-xc", "-"]
        subprocess.run([*command, "-o", path], input=SOURCE, text=True, check=True)
        count_flops = ctypes.CDLL(path).count_flops
    count_flops.argtypes, count_flops.restype = [ctypes.c_long], ctypes.c_double
    rates = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(20):
            start = time.perf_counter()
            flops = sum(pool.map(count_flops, [20_000_000] * threads))
            rates.append(flops / (time.perf_counter() - start) / 1e9)
    return max(rates)


if __name__ == "__main__":
    import lucid

    count = lucid.get_num_threads()
    print(f"{cpu_name()}: {peak_gflops(count):.0f} GFLOP/s on {count} threads")
