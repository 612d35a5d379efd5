#!/usr/bin/env python
"""Set `lucid.compile` beside Lucid's eager mode: speed, the first calls, memory, and falling back.

    python compiling.py                     # every workload
    python compiling.py mlp --steps 100

Memory is the peak resident size of the process after 20 steps, and its growth is from there on.
"""

import itertools
import statistics
import time
import timeit
import warnings
from typing import Any

from memory import WARM_STEPS, peak_after
from versus_torch import ALL_WORKLOADS, CHECKED_STEPS, build, compiled_step, expanded
from workers import Session, Worker, in_turns, parser_for


def first_seconds(session: Session, spec: str) -> float:
    workload, is_eager = build(session.library, spec), session.variant == "lucid"
    session.work = workload.step if is_eager else compiled_step(session.library, workload)
    start = time.perf_counter()
    for _ in range(CHECKED_STEPS):
        session.work()
    return time.perf_counter() - start


def with_new_shapes(session: Session) -> None:
    """Make the work a step whose batch has a shape that comes three times and never again."""
    lucid = session.library
    layer = lucid.nn.Linear(8, 8)

    def step(x: Any) -> None:
        layer.zero_grad()
        layer(x).tanh().sum().backward()

    warnings.simplefilter("ignore")
    call = step if session.variant == "lucid" else lucid.compile(step)
    shapes = (shape for shape in itertools.product(range(1, 999), range(1, 20)) for _ in range(3))
    session.work = lambda: call(lucid.ones(*next(shapes), 8))


def fallback_microseconds(session: Session) -> float:
    """Return what each call costs once a function runs eagerly."""
    counter = itertools.count()

    def work() -> int:
        return next(counter)

    warnings.simplefilter("ignore")
    plain, compiled = (
        min(timeit.repeat(f, number=10_000)) for f in (work, session.library.compile(work))
    )
    return (compiled - plain) * 100


def memory(eager: Worker, compiled: Worker, steps: int) -> str:
    plain, early = (worker.run(peak_after, WARM_STEPS) for worker in (eager, compiled))
    growth = compiled.run(peak_after, steps - WARM_STEPS) - early
    return f"memory {early / plain:4.2f}x, grew {growth:4.1f} MB"


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("specs", nargs="*", default=list(ALL_WORKLOADS), help="NAME or a group")
    parser.add_argument("--steps", type=int, default=1000, help="over which memory may grow")
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--seconds", type=float, default=0.1, help="timed seconds in each round")
    args = parser.parse_args()
    speeds = []
    for spec in expanded(args.specs):
        with Worker("lucid") as eager, Worker("replayed") as compiled:
            first = compiled.run(first_seconds, spec) - eager.run(first_seconds, spec)
            grown = memory(eager, compiled, args.steps)
            plain, replayed = in_turns([eager, compiled], args.rounds, args.seconds)
        speeds.append(plain / replayed)
        print(f"{spec:17}{speeds[-1]:6.2f}x   first calls {first:+.2f} s   {grown}", flush=True)
    print(f"{statistics.geometric_mean(speeds):.2f}x eager (geometric mean)")
    with Worker("lucid") as eager, Worker("replayed") as compiled:
        for worker in (eager, compiled):
            worker.run(with_new_shapes)
        print(f"ever-new shapes: {memory(eager, compiled, args.steps)}")
        print(f"falling back: {compiled.run(fallback_microseconds):.2f} µs a call")


if __name__ == "__main__":
    main()
