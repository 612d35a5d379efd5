#!/usr/bin/env python
"""Show that a training process takes less memory than PyTorch's, and does not grow.

    python memory.py                # every workload, 1,000 steps; fails if either claim does
    python memory.py mlp --steps 100

Figures are the peak resident size of the whole process. Growth is from step 20 to the last.
PyTorch runs 20 steps only, which can only lower its peak.
"""

import sys

from versus_torch import peak_mb
from workers import Session, Worker, load, parser_for
from workloads import WORKLOADS

WARM_STEPS = 20
MOST_GROWTH_MB = 2.0


def peak_after(session: Session, steps: int) -> float:
    for _ in range(steps):
        session.work()
    return peak_mb()


def check(spec: str, steps: int) -> bool:
    with Worker("lucid") as ours, Worker("torch") as theirs:
        for worker in (ours, theirs):
            worker.run(load, spec)
        reference, early = (worker.run(peak_after, WARM_STEPS) for worker in (theirs, ours))
        late = ours.run(peak_after, steps - WARM_STEPS)
    growth = late - early
    print(f"{spec:16}{late:5.0f} MB, grew {growth:4.1f} MB   torch {reference:5.0f} MB", flush=True)
    return late < reference and growth <= MOST_GROWTH_MB


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("specs", nargs="*", default=list(WORKLOADS), help="NAME or NAME:size=N,...")
    parser.add_argument("--steps", type=int, default=1000)
    args = parser.parse_args()
    return int(False in [check(spec, args.steps) for spec in args.specs])


if __name__ == "__main__":
    sys.exit(main())
