#!/usr/bin/env python
"""Find the cliffs: time the public operations beside PyTorch, and measure the memory they add.

Each call runs in float32, float64 and int64, forward and then with backward, wherever PyTorch
takes it. It misses if it has under half of PyTorch's speed, or adds more than twice PyTorch's
memory plus the size of its inputs. Memory is measured on Linux only.

python sweep.py                         # the misses among all calls, on 512 x 512 elements
python sweep.py "erf|gamma" --all       # every call that matches
python sweep.py --small                 # on 8 x 8
"""

import contextlib
import ctypes
import math
import re
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from sweep_cases import CASES, inputs
from workers import SETTLING_SECONDS, Session, Worker, parser_for

DTYPES = ("float32", "float64", "int64")
MEGABYTE = 1 << 20
#: Memory counts as equal within this many bytes, since it is read from whole pages of the process.
SLACK = MEGABYTE // 2


class Call(NamedTuple):
    code: str
    dtype: str
    backward: bool

    def __str__(self) -> str:
        return f"{self.code[:62]:62} {self.dtype:7} {'backward' if self.backward else '':8}"


class Cost(NamedTuple):
    seconds: float
    added: int
    given: int


def prepared(lib: Any, call: Call, side: int) -> tuple[Callable[[], Any], int]:
    """Return the work, and the bytes in its inputs."""
    makers = inputs(side, call.dtype)
    names = compile(call.code, "case", "eval").co_names
    arrays = {name: makers[name]() for name in names if name in makers}
    if not any(array.dtype == call.dtype for array in arrays.values()):
        raise TypeError(f"no input has dtype {call.dtype}")
    tensors = {
        name: lib.tensor(array, requires_grad=call.backward and array.dtype.kind == "f")
        for name, array in arrays.items()
    }
    forward = eval(f"lambda: {call.code}", {"T": lib, "F": lib.nn.functional, **tensors})
    leaves = [tensor for tensor in tensors.values() if tensor.requires_grad]

    def both() -> Any:
        result = forward()
        parts = result if isinstance(result, tuple) else [result]
        results = [part for part in parts if part.requires_grad]
        return lib.autograd.grad(results, leaves, [r.detach() for r in results], allow_unused=True)

    if call.backward and all(grad is None for grad in both()):
        raise TypeError("it has no gradient")
    return both if call.backward else forward, sum(array.nbytes for array in arrays.values())


def added_bytes(lib: Any, work: Callable[[], Any]) -> int:
    """Return how far the work raises the process's memory, once all that is free has gone back."""
    if sys.platform != "linux":
        return 0

    def peak() -> int:
        return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024

    if lib.__name__ == "lucid" and lib._native.extension:
        lib._native.extension.empty_cache()
    with contextlib.suppress(AttributeError):  # only glibc has it
        ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = peak()
    _held = work()
    return peak() - before


def measure(session: Session, calls: list[Call], side: int, seconds: float) -> list[Cost | str]:
    """Return each call's cost, or why it cannot be made."""
    warnings.simplefilter("ignore")
    costs: list[Cost | str] = []
    for call in calls:
        try:
            work, given = prepared(session.library, call, side)
            times: list[float] = []
            while sum(times[1:]) < seconds:
                start = time.perf_counter()
                work()
                times.append(time.perf_counter() - start)
            costs.append(Cost(min(times), added_bytes(session.library, work), given))
        except Exception as error:
            costs.append(f"{type(error).__name__}: {error}")
    return costs


def misses(ours: Cost, theirs: Cost) -> bool:
    too_large = ours.added > 2 * theirs.added + ours.given + SLACK
    return too_large or ours.seconds > 2 * theirs.seconds


def compared(
    workers: list[Worker], calls: list[Call], side: int, rounds: int, seconds: float
) -> dict[Call, list[Cost]]:
    """Return our least cost and PyTorch's. Only calls that miss get further rounds."""
    best: dict[Call, list[Cost]] = {}
    for _ in range(rounds):
        for worker in reversed(workers):
            time.sleep(SETTLING_SECONDS)
            for call, cost in zip(calls, worker.run(measure, calls, side, seconds), strict=True):
                costs = best.setdefault(call, [Cost(math.inf, sys.maxsize, sys.maxsize)] * 2)
                place = workers.index(worker)
                if isinstance(cost, Cost):
                    costs[place] = Cost(*map(min, cost, costs[place]))
                    continue
                del best[call]
                if place == 0:
                    print(f"{call} refused: {cost[:60]}")
            calls = [call for call in calls if call in best]
        calls = [call for call in calls if misses(*best[call])]
        if not calls:
            break
    return best


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="take the calls that match")
    parser.add_argument("--small", action="store_true", help="8 x 8, in place of 512 x 512")
    parser.add_argument("--all", action="store_true", help="list also the calls that do not miss")
    parser.add_argument("--rounds", type=int, default=3, help="the most that a call gets")
    parser.add_argument("--seconds", type=float, default=0.002, help="timed seconds in each round")
    args = parser.parse_args()
    calls = [
        Call(code, dtype, backward)
        for code in CASES
        for dtype in DTYPES
        for backward in ((False,) if dtype == "int64" else (False, True))
    ]
    calls = [call for call in calls if re.search(args.pattern, str(call))]
    ratios, missed = {}, 0
    with Worker("lucid") as lucid, Worker("torch") as torch:
        for first in range(0, len(calls), 50):
            options = 8 if args.small else 512, args.rounds, args.seconds
            found = compared([lucid, torch], calls[first : first + 50], *options)
            for call, (ours, theirs) in found.items():
                ratios[call] = theirs.seconds / ours.seconds
                missed += misses(ours, theirs)
                if args.all or misses(ours, theirs):
                    print(
                        f"{call} {ours.seconds * 1e3:8.3f} ms {ratios[call]:6.2f}x "
                        f"{ours.added / MEGABYTE:6.1f} MB, torch {theirs.added / MEGABYTE:5.1f}",
                        flush=True,
                    )
    if ratios:
        worst = min(ratios, key=ratios.__getitem__)
        print(f"{missed} of {len(ratios)} calls miss")
        print(f"{statistics.geometric_mean(ratios.values()):.2f}x PyTorch (geometric mean)")
        print(f"slowest: {' '.join(str(worst).split())} at {ratios[worst]:.2f}x")


if __name__ == "__main__":
    main()
