#!/usr/bin/env python
"""Time single operations on two million elements, beside PyTorch.

python arrays.py                # every expression
python arrays.py sum max        # those that contain either word
"""

import statistics
from typing import Any

import numpy as np
from workers import Session, Worker, in_turns, parser_for, print_ratio

ELEMENTWISE = [
    "a + b", "a * row", "a - column", "a / b", "a * 2", "square + square.T", "a ** 2", "a ** 3",
    "a.exp()", "positive.log()", "positive.sqrt()", "a.tanh()", "a.sin()", "a.abs()", "a.floor()",
    "a.sign()", "a.clamp(-1, 1)", "T.maximum(a, b)", "a > b", "T.where(mask, a, b)",
    "T.lerp(a, b, 0.3)", "out.add_(b)", "out.add_(b, alpha=2)", "double + double", "half + half",
]  # fmt: skip
REDUCTIONS = [
    "a.sum()", "a.sum(0)", "a.sum(1)", "thin.sum(0)", "thin.sum(1)", "images.sum((0, 2, 3))",
    "mask.sum()", "a.max()", "a.amax(0)", "a.amax(1)", "thin.amax(1)", "a.max(0)", "a.max(1)",
    "a.argmax(0)", "a.argmin(1)", "a.var()", "a.var(0)", "a.var(1)", "a.norm()", "a.norm(dim=1)",
    "a.logsumexp(1)", "a.prod(1)", "a.cumsum(0)", "a.cumsum(1)",
]  # fmt: skip
COPIES = [
    "a.clone()", "a.T.contiguous()", "images.permute(0, 2, 3, 1).contiguous()", "out.copy_(a)",
    "a[:, ::2].contiguous()", "a[:, 100:900].contiguous()", "a.flip(1)", "a.roll(3, 1)",
    "T.cat([a, b], 1)", "T.stack([a, b])", "T.nn.functional.pad(images, (1, 1, 1, 1))",
    "T.ones(1024, 2048)", "a.double()", "a.half()", "a.bfloat16()", "half.float()", "mask.float()",
]  # fmt: skip
SHAPES = {
    "a": (1024, 2048), "b": (1024, 2048), "out": (1024, 2048), "row": (2048,), "column": (1024, 1),
    "square": (1448, 1448), "thin": (262144, 8), "images": (32, 64, 32, 32),
}  # fmt: skip

_names: dict[str, Any] = {}


def prepare(session: Session, expression: str) -> None:
    if not _names:
        T, rng = session.library, np.random.default_rng(0)
        for name, shape in SHAPES.items():
            _names[name] = T.tensor(rng.standard_normal(shape, dtype=np.float32))
        a = _names["a"]
        _names.update(T=T, positive=a.abs() + 1, mask=a > 0, double=a.double(), half=a.half())
    session.work = eval(f"lambda: {expression}", _names)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.02, help="timed seconds in each round")
    args = parser.parse_args()
    ratios = []
    with Worker("lucid") as ours, Worker("torch") as theirs:
        for expression in ELEMENTWISE + REDUCTIONS + COPIES:
            if any(word in expression for word in args.words):
                for worker in (ours, theirs):
                    worker.run(prepare, expression)
                times = in_turns([ours, theirs], args.rounds, args.seconds)
                ratios.append(print_ratio(expression, *times))
    print(f"{statistics.geometric_mean(ratios):.2f}x PyTorch (geometric mean)")


if __name__ == "__main__":
    main()
