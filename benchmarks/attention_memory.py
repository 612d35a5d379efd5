#!/usr/bin/env python
"""Measure the memory and time of attention's forward and backward over a long sequence.

    python benchmarks/attention_memory.py [--tokens 8192] [--lib torch]

Memory is the growth of the process's peak beyond the inputs. It fails above `--max-mb`.
"""

import argparse
import importlib
import resource
import sys
import time

import numpy as np


def peak_mb() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--lib", default="lucid")
    parser.add_argument("--tokens", type=int, default=8192)
    parser.add_argument("--heads", type=int, default=4)
    parser.add_argument("--head-size", type=int, default=64)
    parser.add_argument("--causal", action="store_true")
    parser.add_argument("--dropout", type=float, default=0.0)
    parser.add_argument("--max-mb", type=float, default=200)
    args = parser.parse_args()

    lib, rng = importlib.import_module(args.lib), np.random.default_rng(0)
    attend = lib.nn.functional.scaled_dot_product_attention
    shape = (1, args.tokens, args.heads, args.head_size)
    q, k, v, grad = (
        lib.from_numpy(rng.standard_normal(shape, dtype=np.float32)).transpose(1, 2)
        for _ in range(4)
    )
    for x in (q, k, v):
        x.requires_grad_()

    before, start = peak_mb(), time.perf_counter()
    out = attend(q, k, v, dropout_p=args.dropout, is_causal=args.causal)
    middle = time.perf_counter()
    out.backward(grad)
    end, added = time.perf_counter(), peak_mb() - before

    scores = 4 * args.heads * args.tokens**2 / 2**20
    print(
        f"{args.lib}: adds {added:.0f} MB (the scores would be {scores:.0f} MB); "
        f"forward {middle - start:.2f} s, backward {end - middle:.2f} s"
    )
    return int(added > args.max_mb)


if __name__ == "__main__":
    sys.exit(main())
