#!/usr/bin/env python
"""Time single tensor operations on the CPU beside PyTorch, on large or on tiny tensors.

python tensor_ops.py                    # every case, on a million elements
python tensor_ops.py "sum|max" --small  # those that match, on 64
"""

import functools
import re
import statistics
from types import ModuleType
from typing import Any

import numpy as np
from workers import Session, Worker, in_turns, parser_for, print_ratio

# `x`, `y` and `z` are matrices, `w` tracks its gradient, `rows` and `places` are indices.
ELEMENTWISE = [
    "x + y", "x * y[0]", "x - y[:, :1]", "x / y", "x * 2", "x + y.T", "x ** 2", "x ** 3", "x % 0.7",
    "x.add(y, alpha=2)", "x.addcmul(y, z, value=0.5)", "x.lerp(y, 0.1)", "z.add_(y)", "x.exp()",
    "positive.log()", "positive.sqrt()", "x.tanh()", "x.sin()", "x.abs()", "x.floor()", "x.sign()",
    "x.clamp(-1, 1)", "lib.maximum(x, y)", "x > 0", "x.masked_fill(mask, 0.0)",
    "lib.where(mask, x, y)", "lib.where(mask, x, 0.0)", "double + double", "half + half",
]  # fmt: skip
REDUCTIONS = [
    "x.sum()", "x.sum(0)", "x.mean(1)", "thin.sum(0)", "thin.sum(1)", "images.sum((0, 2, 3))",
    "mask.sum()", "x.max()", "x.amax(0)", "x.amax(1)", "thin.amax(1)", "x.max(0)", "x.max(1)",
    "x.argmax(0)", "x.argmax(1)", "x.argmin(1)", "x.var()", "x.var(1)", "x.std(0)", "x.norm()",
    "x.norm(dim=1)", "x.logsumexp(1)", "x.prod(1)", "x.cumsum(0)", "x.cumsum(1)", "x.sort(1)",
    "x.topk(5, 1)", "x.median(1)",
]  # fmt: skip
COPIES = [
    "x.clone()", "x.T.contiguous()", "images.permute(0, 2, 3, 1).contiguous()", "z.copy_(x)",
    "x[:, ::2].contiguous()", "x[:, 1:-1].contiguous()", "x.flip(1)", "x.roll(1, 1)", "x.tril()",
    "x.repeat(1, 2)", "lib.cat([x, y], 1)", "lib.stack([x, y])", "x.double()", "x.half()",
    "x.bfloat16()", "half.float()", "mask.float()", "lib.nn.functional.pad(images, (1, 1, 1, 1))",
    "lib.zeros(x.shape)", "lib.ones(x.shape)", "lib.randn(x.shape)",
]  # fmt: skip
INDEXING = [
    "x[mask]", "x[rows]", "x.index_select(0, rows)", "x.index_select(1, rows)",
    "x.gather(1, places)", "x.scatter_add(1, places, y)", "x.index_add(0, rows, y)",
    "z.index_add_(0, rows[:2], y[:2])",
]  # fmt: skip
WITH_BACKWARD = [
    "w.index_select(0, rows)", "w.gather(1, places)", "w.max(1).values", "w.amax(1)", "w.var(1)",
    "w.clamp(-1, 1)", "w.masked_fill(mask, 0.0)", "lib.maximum(w, y)", "w.abs()",
]  # fmt: skip
CASES = ELEMENTWISE + REDUCTIONS + COPIES + INDEXING + [f"backward({c})" for c in WITH_BACKWARD]


@functools.cache
def variables(lib: ModuleType, side: int) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    arrays = {name: rng.standard_normal((side, side), np.float32) for name in "xyzw"}
    x, width = arrays["x"], min(side // 2, 32)
    arrays.update(
        positive=abs(x) + 1,
        double=x.astype(np.float64),
        half=x.astype(np.float16),
        thin=x.reshape(-1, 8),
        images=x.reshape(-1, width, width, width),
        mask=x > 0,
        rows=rng.integers(0, side, side),
        places=rng.integers(0, side, (side, side)),
    )
    made = {name: lib.tensor(array, requires_grad=name == "w") for name, array in arrays.items()}

    def backward(result: Any) -> None:
        lib.autograd.grad([result], [made["w"]], [result.detach()])

    return {**made, "lib": lib, "backward": backward}


def prepare(session: Session, case: str, side: int) -> None:
    session.work = eval(f"lambda: {case}", variables(session.library, side))


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="time the cases that match")
    parser.add_argument("--small", action="store_true", help="8 x 8, in place of 1024 x 1024")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.02, help="timed seconds in each round")
    args = parser.parse_args()
    ratios = []
    with Worker("lucid") as ours, Worker("torch") as theirs:
        for case in filter(re.compile(args.pattern).search, CASES):
            for worker in (ours, theirs):
                worker.run(prepare, case, 8 if args.small else 1024)
            ratios.append(print_ratio(case, *in_turns([ours, theirs], args.rounds, args.seconds)))
    print(f"{statistics.geometric_mean(ratios):.2f}x PyTorch (geometric mean)")


if __name__ == "__main__":
    main()
