"""Where a loader is in its epoch, in a form from which the epoch can be replayed."""

from __future__ import annotations

import contextlib
import random
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from lucid._tensor.generator import Generator, default_generator


@dataclass
class Position:
    start: dict[str, Any]  # the random state in which the epoch began
    batches: int = 0
    checksum: int = 0  # of the indices so far, to tell whether a replay gave the same ones
    is_finished: bool = False

    def advance(self, key: Any) -> None:
        self.batches += 1
        try:
            indices = np.asarray(key)
        except (ValueError, TypeError):
            return
        if indices.dtype.kind in "iuU":
            self.checksum = zlib.crc32(indices.tobytes(), self.checksum)


def random_state(generators: list[Generator]) -> dict[str, Any]:
    """Capture every source that a sampler may draw from."""
    return {
        "lucid": [generator.get_state() for generator in [*generators, default_generator]],
        "python": random.getstate(),
        "numpy": np.random.get_state(legacy=False),
    }


@contextlib.contextmanager
def rewound(generators: list[Generator], state: dict[str, Any]) -> Iterator[None]:
    """Go back to a captured random state for a while, then leave everything as it was found."""
    current = random_state(generators)
    try:
        _restore(generators, state)
        yield
    finally:
        _restore(generators, current)


def _restore(generators: list[Generator], state: dict[str, Any]) -> None:
    for generator, saved in zip([*generators, default_generator], state["lucid"], strict=True):
        generator.set_state(saved)
    random.setstate(state["python"])
    np.random.set_state(state["numpy"])
