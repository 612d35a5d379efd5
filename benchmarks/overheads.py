"""Time `import lucid`, and the recording, walking and dropping of very long graphs."""

import itertools
import subprocess
import sys
import time

import lucid


def import_seconds(module):
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", f"import {module}"], check=True)
    return time.perf_counter() - start


def microseconds_per_node(length):
    times = [time.perf_counter()]
    y = lucid.zeros(1, requires_grad=True)
    for _ in range(length):
        y = y + 1
    times.append(time.perf_counter())
    y.backward(retain_graph=True)
    times.append(time.perf_counter())
    del y
    times.append(time.perf_counter())
    return [1e6 * (end - start) / length for start, end in itertools.pairwise(times)]


def main():
    runs = [(import_seconds("numpy"), import_seconds("lucid")) for _ in range(10)]
    numpy, ours = map(min, zip(*runs, strict=True))
    print(f"import numpy {numpy:.3f} s, import lucid {ours:.3f} s: {ours - numpy:.3f} s more")
    print(f"{'nodes':>10} {'record':>8} {'backward':>8} {'drop':>8}  (µs a node, best of 3)")
    for length in (10_000, 100_000, 1_000_000):
        best = map(min, zip(*[microseconds_per_node(length) for _ in range(3)], strict=True))
        print(f"{length:10,}", *(f"{each:8.2f}" for each in best))


if __name__ == "__main__":
    main()
