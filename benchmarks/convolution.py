#!/usr/bin/env python
"""Time single convolution, pooling and batch-norm layers of many shapes against PyTorch.

    python benchmarks/convolution.py              # every layer
    python benchmarks/convolution.py depthwise    # those whose names match a pattern

A figure is the best time of a forward and a backward pass. The libraries take turns, each in a
process of its own.
"""

import argparse
import importlib
import json
import re
import subprocess
import sys
import time

# class, its arguments, shape of the input
LAYERS = {
    "odd channels": ("Conv2d", (37, 83, 3, 1, 1), (8, 37, 17, 23)),
    "few channels": ("Conv2d", (5, 7, 3, 1, 1), (32, 5, 32, 32)),
    "one channel": ("Conv2d", (1, 1, 5), (8, 1, 128, 128)),
    "batch 1": ("Conv2d", (64, 64, 3, 1, 1), (1, 64, 56, 56)),
    "batch 1, wide": ("Conv2d", (512, 512, 3, 1, 1), (1, 512, 7, 7)),
    "batch 1, tiny": ("Conv2d", (4, 8, 3, 1, 1), (1, 4, 8, 8)),
    "1x1": ("Conv2d", (256, 64, 1), (8, 256, 28, 28)),
    "1x1, wide": ("Conv2d", (512, 1024, 1), (8, 512, 7, 7)),
    "5x5": ("Conv2d", (32, 64, 5, 1, 2), (16, 32, 14, 14)),
    "7x7": ("Conv2d", (32, 32, 7, 1, 3), (4, 32, 24, 24)),
    "7x7 stem": ("Conv2d", (3, 64, 7, 2, 3), (2, 3, 160, 160)),
    "patches": ("Conv2d", (3, 192, 16, 16), (4, 3, 160, 160)),
    "stride 2": ("Conv2d", (64, 128, 3, 2, 1), (8, 64, 28, 28)),
    "dilated": ("Conv2d", (32, 32, 3, 1, 4, 4), (8, 32, 32, 32)),
    "depthwise": ("Conv2d", (144, 144, 3, 1, 1, 1, 144), (8, 144, 28, 28)),
    "depthwise, stride 2": ("Conv2d", (96, 96, 3, 2, 1, 1, 96), (8, 96, 56, 56)),
    "groups of 4": ("Conv2d", (128, 128, 3, 1, 1, 1, 32), (8, 128, 28, 28)),
    "groups of 8": ("Conv2d", (256, 256, 3, 1, 1, 1, 32), (8, 256, 14, 14)),
    "groups of 32": ("Conv2d", (128, 128, 3, 1, 1, 1, 4), (8, 128, 14, 14)),
    "transposed": ("ConvTranspose2d", (128, 64, 4, 2, 1), (16, 128, 8, 8)),
    "transposed to RGB": ("ConvTranspose2d", (64, 3, 4, 2, 1), (16, 64, 32, 32)),
    "1-d": ("Conv1d", (64, 64, 5, 1, 2), (16, 64, 256)),
    "1-d audio": ("Conv1d", (1, 32, 80, 4), (4, 1, 16000)),
    "3-d": ("Conv3d", (16, 32, 3, 1, 1), (2, 16, 16, 16, 16)),
    "max pool": ("MaxPool2d", (3, 2, 1), (8, 64, 56, 56)),
    "max pool of RGB": ("MaxPool2d", (2,), (16, 3, 96, 96)),
    "average pool": ("AvgPool2d", (2,), (16, 64, 32, 32)),
    "average pool of RGB": ("AvgPool2d", (3, 1, 1), (8, 3, 96, 96)),
    "global pool": ("AdaptiveAvgPool2d", (1,), (32, 512, 7, 7)),
    "batch norm": ("BatchNorm2d", (64,), (16, 64, 28, 28)),
    "batch norm, small": ("BatchNorm1d", (256,), (128, 256)),
}


def best_time(library, name: str, seconds: float) -> float:
    kind, arguments, shape = LAYERS[name]
    layer = getattr(library.nn, kind)(*arguments)
    x = library.randn(*shape, requires_grad=True)
    grad, inputs = library.randn(*layer(x).shape), [x, *layer.parameters()]
    times: list[float] = []
    while sum(times) < seconds or len(times) < 4:
        start = time.perf_counter()
        library.autograd.grad(layer(x), inputs, grad)
        times.append(time.perf_counter() - start)
    return min(times)


def measure_apart(library: str) -> dict[str, float]:
    command = [sys.executable, *sys.argv, "--worker", library]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.1, help="for a layer in each round")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    args = parser.parse_args()
    names = [name for name in LAYERS if re.search(args.pattern, name)]
    if args.worker:
        library = importlib.import_module(args.worker)
        print(json.dumps({name: best_time(library, name, args.seconds) for name in names}))
        return
    rounds = [(measure_apart("lucid"), measure_apart("torch")) for _ in range(args.rounds)]
    for name in names:
        ours, theirs = (min(run[name] for run in runs) for runs in zip(*rounds, strict=True))
        print(
            f"{name:24} {ours * 1e3:7.2f} ms   torch {theirs * 1e3:7.2f} ms   {theirs / ours:5.2f}x"
        )


if __name__ == "__main__":
    main()
