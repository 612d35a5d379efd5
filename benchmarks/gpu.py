#!/usr/bin/env python
"""Time training steps on Lucid's "gpu", beside plain `mlx.nn` and PyTorch's MPS or CUDA.

    python benchmarks/gpu.py                    # every workload
    python benchmarks/gpu.py mlp gpt:width=64 --max-ratio 1.2
    LUCID_MLX_DEVICE=cpu python benchmarks/gpu.py mlp gpt    # with no GPU

Only `mlp` and `gpt` are written with `mlx.nn` too. All start from the same weights, must agree on
their first losses, and take turns in one process. A step ends when the device has finished it.
"""

import argparse
import importlib.util
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from workloads import WORKLOADS, OnDevice

import lucid

Step = Callable[[], float]


def steps_of(library: Any, device: str, name: str, sizes: dict[str, int], wait: Any) -> Step:
    workload = WORKLOADS[name](OnDevice(library, device), **sizes)

    def step() -> float:
        loss = workload.step()
        wait()
        return loss

    return step


def contenders(name: str, sizes: dict[str, int]) -> dict[str, Step]:
    import mlx_workloads

    found = {"lucid": steps_of(lucid, "gpu", name, sizes, lucid.gpu.synchronize)}
    if name in mlx_workloads.WORKLOADS:
        found["mlx.nn"] = mlx_workloads.WORKLOADS[name](**sizes)
    if not on_cpu_back_end() and importlib.util.find_spec("torch"):
        import torch

        for device, module in (("cuda", torch.cuda), ("mps", torch.mps)):
            if module.is_available():
                found["torch"] = steps_of(torch, device, name, sizes, module.synchronize)
    return found


def on_cpu_back_end() -> bool:
    import mlx.core as mx

    return mx.default_device() == mx.Device(mx.cpu)


def measure(spec: str, seconds: float) -> dict[str, float]:
    """Return each library's median milliseconds a step."""
    name, _, options = spec.partition(":")
    sizes = {key: int(value) for key, value in (o.split("=") for o in options.split(",") if o)}
    steps = contenders(name, sizes)
    losses = {library: [step(), step()] for library, step in steps.items()}
    for library, found in losses.items():
        if not np.allclose(found, losses["lucid"], rtol=2e-3):
            sys.exit(f"{spec}: {library} has losses {found}, and Lucid {losses['lucid']}")
    times: dict[str, list[float]] = {library: [] for library in steps}
    while len(times["lucid"]) < 3 or sum(times["lucid"]) < seconds:
        for library, step in steps.items():
            start = time.perf_counter()
            step()
            times[library].append(time.perf_counter() - start)
    return {library: 1e3 * statistics.median(found) for library, found in times.items()}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("specs", nargs="*", default=list(WORKLOADS), help="NAME or NAME:size=N,...")
    parser.add_argument("--seconds", type=float, default=1.0, help="timed, for each library")
    parser.add_argument("--max-ratio", type=float, help="fail above this multiple of mlx.nn's time")
    args = parser.parse_args()
    try:
        lucid.zeros(1, device="gpu")
    except RuntimeError as error:
        sys.exit(str(error))
    if on_cpu_back_end():
        print("This is MLX's CPU back end: the times say nothing about a GPU.")
    print(f"{'ms a step':36}{'lucid':>10}{'mlx.nn':>10}{'ratio':>7}{'torch':>10}{'ratio':>7}")
    worst = 0.0
    for spec in args.specs:
        ms = measure(spec, args.seconds)
        cells = [
            f"{ms[other]:10.2f}{ms['lucid'] / ms[other]:7.2f}"
            if other in ms
            else f"{'-':>10}{'-':>7}"
            for other in ("mlx.nn", "torch")
        ]
        print(f"{spec:36}{ms['lucid']:10.2f}{''.join(cells)}", flush=True)
        worst = max(worst, ms["lucid"] / ms.get("mlx.nn", np.inf))
    return int(args.max_ratio is not None and worst > args.max_ratio)


if __name__ == "__main__":
    sys.exit(main())
