"""What `torch.multiprocessing` adds to the standard library's module."""

from __future__ import annotations

import multiprocessing
import multiprocessing.connection
from collections.abc import Callable
from typing import Any

__all__ = ["set_sharing_strategy", "spawn"]


def set_sharing_strategy(new_strategy: str) -> None:
    """Do nothing: tensors pass between processes as copies, which use up no file descriptors."""


def spawn(
    fn: Callable[..., Any],
    args: tuple[Any, ...] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> None:
    """Run `fn(i, *args)` in each of `nprocs` processes. If one fails, stop the rest and raise."""
    if not join:
        raise NotImplementedError("spawn: Lucid lacks join=False. Use multiprocessing.Process.")
    context: Any = multiprocessing.get_context(start_method)
    running: dict[Any, tuple[int, Any]] = {}
    try:
        for rank in range(nprocs):
            process = context.Process(target=fn, args=(rank, *args), daemon=daemon)
            process.start()
            running[process.sentinel] = rank, process
        while running:
            for sentinel in multiprocessing.connection.wait(list(running)):
                rank, process = running.pop(sentinel)
                process.join()
                if process.exitcode:
                    raise RuntimeError(f"spawn: process {rank} ended with code {process.exitcode}")
    finally:
        for _, process in running.values():
            process.kill()
            process.join()
