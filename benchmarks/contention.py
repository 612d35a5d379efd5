#!/usr/bin/env python
"""Show how training steps fare when other threads want the same cores.

    python contention.py            # mlp, cnn and gpt, in Lucid and PyTorch
    python contention.py lstm --libs lucid

Each figure is the mean time of a step, with its ratio to the step run alone:

- "after NumPy": a NumPy matmul, not timed, precedes each step and leaves BLAS's threads spinning.
- "two processes": a second copy trains at the same time. Fair sharing costs at most 2x.
"""

import argparse
import importlib
import os
import statistics
import subprocess
import sys
import time

import numpy as np
from workloads import WORKLOADS


def mean_step_ms(step, seconds: float, with_numpy: bool) -> float:
    matrix = np.ones((384, 384), np.float32)
    times: list[float] = []
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        if with_numpy:
            matrix @ matrix
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.fmean(times)


def serve(library: str, name: str, seconds: float) -> None:
    """Answer each line of input with a timing."""
    workload = WORKLOADS[name](importlib.import_module(library))
    mean_step_ms(workload.step, 0.3, False)
    print("ready", flush=True)
    for line in sys.stdin:
        print(mean_step_ms(workload.step, seconds, line.strip() == "numpy"), flush=True)


def ask(workers: list[subprocess.Popen[str]], request: str) -> float:
    for worker in workers:
        print(request, file=worker.stdin, flush=True)
    return statistics.fmean(float(worker.stdout.readline()) for worker in workers)


def measure(library: str, name: str, seconds: float) -> str:
    # These two variables pin NumPy's BLAS to an older kernel, which users would not have.
    pinned = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    env = {key: value for key, value in os.environ.items() if key not in pinned}
    command = [sys.executable, __file__, name, "--worker", library, "--seconds", str(seconds)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": env}
    with subprocess.Popen(command, **pipes) as first, subprocess.Popen(command, **pipes) as second:
        if any(worker.stdout.readline() != "ready\n" for worker in (first, second)):
            sys.exit(f"{name} fails in {library}")
        alone = ask([first], "plain")
        shared = ask([first, second], "plain")
        after_numpy = ask([first], "numpy")
    return (
        f"{name:12}{library:7} alone {alone:7.2f} ms   "
        f"after NumPy {after_numpy:7.2f} ms ({after_numpy / alone:4.1f}x)   "
        f"two processes {shared:7.2f} ms ({shared / alone:4.1f}x)"
    )


def main() -> None:
    formatter = argparse.RawTextHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    parser.add_argument("names", nargs="*", default=["mlp", "cnn", "gpt"])
    parser.add_argument("--libs", nargs="+", default=["lucid", "torch"])
    parser.add_argument("--seconds", type=float, default=1.0, help="timed seconds for each figure")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.worker:
        return serve(args.worker, args.names[0], args.seconds)
    for name in args.names:
        for library in args.libs:
            print(measure(library, name, args.seconds), flush=True)


if __name__ == "__main__":
    main()
