"""Time single tensor operations on the CPU against PyTorch, on large and on tiny tensors.

    python benchmarks/tensor_ops.py [REGEX] [--small] [--alone]

Each figure is the best of several calls, and the ratio is PyTorch's time over Lucid's.
"""

import argparse
import importlib
import re
import time

import numpy as np

#: `x`, `y` and `z` are matrices, `w` tracks its gradient, `rows` and `places` are indices.
CASES = [
    "x + y",
    "x.add(y, alpha=2)",
    "x.addcmul(y, z, value=0.5)",
    "x.lerp(y, 0.1)",
    "x % 0.7",
    "x > 0",
    "x.clamp(-1, 1)",
    "x.masked_fill(mask, 0.0)",
    "lib.where(mask, x, y)",
    "lib.where(mask, x, 0.0)",
    "x[mask]",
    "x.index_select(0, rows)",
    "x.index_select(1, columns)",
    "x[rows]",
    "x.gather(1, places)",
    "x.scatter_add(1, places, y)",
    "x.index_add(0, rows, y)",
    "z.index_add_(0, rows[:2], y[:2])",
    "lib.cat([x, y], 1)",
    "lib.stack([x, y])",
    "x.flip(1)",
    "x.roll(1, 1)",
    "x.repeat(1, 2)",
    "x.tril()",
    "x.mean(1)",
    "x.max()",
    "x.max(1)",
    "x.max(0)",
    "x.argmax(1)",
    "x.argmin(1)",
    "x.var(1)",
    "x.std(0)",
    "x.logsumexp(1)",
    "x.cumsum(1)",
    "x.sort(1)",
    "x.topk(5, 1)",
    "x.median(1)",
    "backward(w.index_select(0, rows))",
    "backward(w.gather(1, places))",
    "backward(w.max(1).values)",
    "backward(w.amax(1))",
    "backward(w.var(1))",
    "backward(w.clamp(-1, 1))",
    "backward(w.masked_fill(mask, 0.0))",
    "backward(lib.maximum(w, y))",
    "backward(w.abs())",
    "lib.zeros(x.shape)",
    "lib.randn(x.shape)",
]


def variables(lib, height, width):
    rng = np.random.default_rng(0)
    arrays = {name: rng.standard_normal((height, width), np.float32) for name in "xyzw"}
    arrays["mask"] = rng.random((height, width)) < 0.5
    arrays["rows"] = rng.integers(0, height, height)
    arrays["columns"] = rng.integers(0, width, width)
    arrays["places"] = rng.integers(0, width, (height, width))
    made = {name: lib.tensor(array, requires_grad=name == "w") for name, array in arrays.items()}

    def backward(result):
        lib.autograd.grad([result], [made["w"]], [result.detach()])

    return {**made, "lib": lib, "backward": backward}


def best_time(case, names, budget=0.02):
    call = eval(f"lambda: {case}", names)
    times, end = [], time.perf_counter() + budget
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="time the cases that match")
    parser.add_argument("--small", action="store_true", help="8 x 8, in place of 1024 x 1024")
    parser.add_argument("--alone", action="store_true", help="leave PyTorch out")
    args = parser.parse_args()
    cases = [case for case in CASES if re.search(args.pattern, case)]
    columns = []
    for name in ["lucid"] if args.alone else ["lucid", "torch"]:  # in turn: the pools would compete
        names = variables(importlib.import_module(name), *[8 if args.small else 1024] * 2)
        columns.append([best_time(case, names, 0.004 if args.small else 0.02) for case in cases])
    print(f"{'microseconds':40}{'Lucid':>10}{'PyTorch':>10}{'ratio':>8}")
    for case, *times in zip(cases, *columns, strict=True):
        ratio = f"{times[1] / times[0]:8.2f}" if times[1:] else ""
        print(f"{case:40}{''.join(f'{1e6 * t:10.1f}' for t in times)}{ratio}")


if __name__ == "__main__":
    main()
