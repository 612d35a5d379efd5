#!/usr/bin/env python
"""Show how training steps fare when other threads want the same cores.

    python contention.py            # mlp, cnn and gpt, in Lucid and PyTorch
    python contention.py lstm --libs lucid

Each figure is the mean time of a step, with its ratio to the step run alone:

- "after NumPy": a NumPy matmul, not timed, precedes each step and leaves BLAS's threads spinning.
- "two processes": a second copy trains at the same time. Fair sharing costs at most 2x.
"""

import statistics
import time

import numpy as np
from workers import Session, Worker, load, parser_for, times_ms


def times_after_numpy_ms(session: Session, seconds: float) -> list[float]:
    matrix = np.ones((384, 384), np.float32)
    times: list[float] = []
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        matrix @ matrix
        start = time.perf_counter()
        session.work()
        times.append(1e3 * (time.perf_counter() - start))
    return times


def measure(library: str, spec: str, seconds: float) -> str:
    with Worker(library) as first, Worker(library) as second:
        for loading in [worker.start(load, spec) for worker in (first, second)]:
            loading.result()
        first.run(times_ms, 0.2)
        alone = statistics.fmean(first.run(times_ms, seconds))
        both = [worker.start(times_ms, seconds) for worker in (first, second)]
        shared = statistics.fmean(statistics.fmean(run.result()) for run in both)
        after_numpy = statistics.fmean(first.run(times_after_numpy_ms, seconds))
    return (
        f"{spec:12}{library:7} alone {alone:7.2f} ms   "
        f"after NumPy {after_numpy:7.2f} ms ({after_numpy / alone:4.1f}x)   "
        f"two processes {shared:7.2f} ms ({shared / alone:4.1f}x)"
    )


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("specs", nargs="*", default=["mlp", "cnn", "gpt"])
    parser.add_argument("--libs", nargs="+", default=["lucid", "torch"])
    parser.add_argument("--seconds", type=float, default=1.0, help="timed seconds for each figure")
    args = parser.parse_args()
    for spec in args.specs:
        for library in args.libs:
            print(measure(library, spec, args.seconds), flush=True)


if __name__ == "__main__":
    main()
