#!/usr/bin/env python
"""Time backward with and without fusion: for each pattern by size, or for the workloads.

    python benchmarks/fusion.py                 # the gain of each pattern, with no threshold
    python benchmarks/fusion.py --workloads     # whole training steps, with the thresholds

A figure is the unfused time over the fused time, from alternating runs. It includes the cost
of finding the pattern, so a pattern's threshold belongs where its gain passes 1.
"""

import argparse
import statistics
import time
from collections.abc import Callable

from workloads import WORKLOADS

import lucid
from lucid.autograd import _fusion
from lucid.nn import functional as F

SIZES = [2**power for power in range(10, 23, 2)]


def scalar_run(x):
    for _ in range(3):
        x = x * 1.01 + 0.5
    return x


def classes(x):
    return lucid.arange(len(x)) % x.shape[1]


def convolution_relu(x):
    weight, bias = lucid.randn(64, 1, 3, 3).requires_grad_(), lucid.zeros(64).requires_grad_()
    images = x.detach()[:, 0].reshape(-1, 1, 4, min(len(x) // 4, 64)).clone()
    return F.conv2d(images, weight, bias, padding=1).relu()


def relu_max_pool(x):
    pixels = x.reshape(-1, 4, min(len(x) // 4, 32), 64).detach().requires_grad_()
    images = pixels.permute(0, 3, 1, 2)  # channels last, as after a convolution
    return F.max_pool2d(images.relu(), 2)


# Each takes a leaf of 64 columns.
PATTERNS = {
    "log of exp": lambda x: x.exp().log(),
    "exp of log": lambda x: x.log().exp(),
    "double negation": lambda x: x.neg().neg(),
    "scalar multiplies and adds": scalar_run,
    "reshapes and transposes": lambda x: x.reshape(-1).unsqueeze(0).reshape(x.shape).T,
    "8 slices of one base": lambda x: lucid.cat(x.chunk(8)),
    "log of softmax": lambda x: x.softmax(1).log(),
    "log-softmax into NLL": lambda x: F.nll_loss(x.log_softmax(1), classes(x)),
    "convolution into ReLU": convolution_relu,
    "ReLU into max pooling": relu_max_pool,
}


def gain(run: Callable[[], object], seconds: float) -> float:
    ratios, start = [], time.perf_counter()
    while len(ratios) < 10 or time.perf_counter() - start < seconds:
        times = {}
        for fused in (True, False) if len(ratios) % 2 else (False, True):
            lucid.ENABLE_FUSION, began = fused, time.perf_counter()
            run()
            times[fused] = time.perf_counter() - began
        ratios.append(times[False] / times[True])
    return statistics.median(ratios)


def pattern_gain(build: Callable[[lucid.Tensor], lucid.Tensor], size: int, seconds: float) -> float:
    x = (lucid.rand(size // 64, 64) + 0.5).requires_grad_()
    y = build(x) * lucid.tensor(1.5)  # so that the pattern gets a fresh gradient, as in a model
    seed = lucid.rand_like(y)

    def backward() -> None:
        x.grad = None
        y.backward(seed, retain_graph=True)

    return gain(backward, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", help="run only those whose name holds one of these")
    parser.add_argument("--workloads", action="store_true")
    parser.add_argument("--seconds", type=float, default=0.2, help="for each figure")
    args = parser.parse_args()
    table = WORKLOADS if args.workloads else PATTERNS
    chosen = {k: v for k, v in table.items() if any(n in k for n in args.names or [""])}
    if args.workloads:
        for name, make in chosen.items():
            print(f"{name:28}{gain(make(lucid).step, 10 * args.seconds):8.3f}")
        return
    for pattern in (_fusion.IntoBuffer, *map(type, _fusion.PATTERNS.values())):
        pattern.min_size = 0
    print(f"{'elements':28}" + "".join(f"{size:8}" for size in SIZES))
    for name, build in chosen.items():
        gains = [pattern_gain(build, size, args.seconds) for size in SIZES]
        print(f"{name:28}" + "".join(f"{value:8.2f}" for value in gains))


if __name__ == "__main__":
    main()
