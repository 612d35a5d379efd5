#!/usr/bin/env python
"""Find the calls that read `"gpu"` values on the host, and write their table in `docs/gpu.md`.

It runs each function of PyTorch's operator database on its samples, forward and backward, and
watches what MLX is asked to hand over.
"""

import os
import random
import re
import warnings
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import torch
from torch_suite import Side, bind, flatten, op_db

import lucid
from lucid._backend.gpu import mx

PAGE = Path(__file__).parents[2] / "docs" / "gpu.md"
TABLE = re.compile(r"(?<=<!-- reroutes -->\n).*(?=<!-- end -->)", re.DOTALL)
SAMPLES = 6
ROWS = {
    "float32": "Use the CPU",
    "int64": "Use the CPU for integers only",
    "backward": "Use the CPU in backward only",
    "value": "Stay on the GPU, but wait for one value: a check, a size or a result",
}


def reads_of(op, call, side, sizes):
    """Yield the keys of `ROWS` that apply to an operation. `sizes` collects the reads."""
    for dtype in op.supported_dtypes("cpu") & {torch.float32, torch.int64}:
        for reseed in (random.seed, np.random.seed, torch.manual_seed):
            reseed(0)
        tracked = dtype.is_floating_point and op.supports_autograd
        samples = list(op.sample_inputs_func(op, "cpu", dtype, tracked))
        samples = [s for s in samples if all(map(_is_ordinary, flatten([s.input, s.args])))]
        for sample in random.Random(0).sample(samples, min(SAMPLES, len(samples))):
            with suppress(Exception):  # whether calls are right is for `torch_suite.py` to say
                args, kwargs = side.convert(((sample.input, *sample.args), sample.kwargs), [])
                sizes.clear()
                ys = flatten(call(side, *args, **kwargs))
                if sizes:
                    yield str(dtype).removeprefix("torch.") if max(sizes) > 1 else "value"
                sizes.clear()
                lucid.autograd.backward([y for y in ys if y.requires_grad])
                if sizes:
                    yield "backward"
            with suppress(Exception):
                lucid.gpu.synchronize()


def _is_ordinary(argument):
    """Leave out empty tensors, which take their own routes."""
    return not isinstance(argument, torch.Tensor) or argument.numel() > 0


def table():
    side, found, sizes, wait = Side(lucid, "gpu"), defaultdict(set), [], mx.eval

    def watched(arrays):
        sizes.extend(array.size for array in flatten(arrays))
        wait(arrays)

    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(action="ignore"):
        patch.setattr(mx, "eval", watched)
        for op in op_db:
            if op.name not in ("cpu", "to") and (call := bind(op, side)):
                found[op.name.replace("nn.functional", "F")].update(reads_of(op, call, side, sizes))
    lines = ["| What happens | Calls |", "|---|---|"]
    for key, title in ROWS.items():
        names = [
            name for name, keys in found.items() if min(keys, key=[*ROWS].index, default="") == key
        ]
        if names:
            lines.append(f"| {title} | {', '.join(f'`{name}`' for name in sorted(names))} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    os.environ.setdefault("LUCID_MLX_DEVICE", "cpu")
    os.environ.setdefault("MLX_DISABLE_COMPILE", "1")
    PAGE.write_text(TABLE.sub(lambda _: table(), PAGE.read_text()))
