"""Each library in a process of its own, timed in turns so that a noisy machine treats all alike."""

import argparse
import importlib
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from types import ModuleType
from typing import Any

from versus_torch import build, compiled_step, disagreement, first_steps
from workloads import Workload

# These two variables pin NumPy's BLAS to an older kernel, which users would not have.
for _name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(_name, None)

LIBRARIES = {
    "lucid": "lucid",
    "replayed": "lucid",
    "numpy": "lucid",
    "torch": "torch",
    "compiled": "torch",
}
SETTLING_SECONDS = 0.03  # for the last library's threads to stop spinning


class Session:
    """What a worker process holds: its library, and the work to be timed."""

    variant: str
    library: ModuleType
    workload: Workload
    work: Callable[[], Any]


_session = Session()


def _begin(variant: str) -> None:
    if variant == "numpy":
        os.environ["LUCID_NATIVE"] = "0"
    _session.variant = variant
    _session.library = importlib.import_module(LIBRARIES[variant])


def _call(function: Callable[..., Any], *args: Any) -> Any:
    return function(_session, *args)


class Worker(ProcessPoolExecutor):
    """A process for one of `LIBRARIES`.

    "replayed" is `lucid.compile`, "numpy" is Lucid with no extension, and "compiled" is PyTorch's.
    """

    def __init__(self, variant: str) -> None:
        super().__init__(1, multiprocessing.get_context("spawn"), _begin, (variant,))

    def start(self, function: Callable[..., Any], *args: Any) -> Future[Any]:
        """Begin `function(session, *args)` in the process."""
        return self.submit(_call, function, *args)

    def run(self, function: Callable[..., Any], *args: Any) -> Any:
        return self.start(function, *args).result()


def load(session: Session, spec: str) -> dict[str, list[float]]:
    """Build the workload `NAME` or `NAME:size=N,...`, and return what its first steps compute."""
    session.workload = workload = build(session.library, spec)
    if session.variant == "compiled":
        workload.loss = session.library.compile(workload.loss)
        workload.optimizer.step = session.library.compile(workload.optimizer.step)
    is_replayed = session.variant == "replayed"
    session.work = compiled_step(session.library, workload) if is_replayed else workload.step
    return first_steps(workload, session.work)


def require_agreement(spec: str, ours: dict[str, Any], theirs: dict[str, Any]) -> None:
    if problem := disagreement(ours, theirs):
        raise SystemExit(f"{spec}: {problem}")


def times_ms(session: Session, seconds: float) -> list[float]:
    """Time the work again and again, at least twice."""
    times: list[float] = []
    total = 0.0
    while total < seconds or len(times) < 2:
        start = time.perf_counter()
        session.work()
        times.append(time.perf_counter() - start)
        total += times[-1]
    return [1e3 * t for t in times]


def in_turns(workers: Sequence[Worker], rounds: int, seconds: float) -> list[float]:
    """Return, for each worker, the median milliseconds of its best round."""

    def turn(worker: Worker) -> float:
        time.sleep(SETTLING_SECONDS)
        return statistics.median(worker.run(times_ms, seconds))

    medians = [[turn(worker) for worker in workers] for _ in range(rounds)]
    return [min(column) for column in zip(*medians, strict=True)]


def parser_for(description: str | None) -> argparse.ArgumentParser:
    formatter = argparse.RawDescriptionHelpFormatter
    return argparse.ArgumentParser(description=description, formatter_class=formatter)


def print_ratio(name: str, ours: float, theirs: float) -> float:
    """Print one row, and return how many times faster than PyTorch Lucid is."""
    print(f"{name:44}{ours:10.4f} ms   torch {theirs:10.4f} ms  {theirs / ours:6.2f}x", flush=True)
    return theirs / ours
