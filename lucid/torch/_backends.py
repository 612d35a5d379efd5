"""What scripts ask about PyTorch's build. They may set its switches, which change nothing."""

import contextlib
from types import SimpleNamespace
from typing import Any

from lucid.gpu import is_available

__all__ = [
    "allow_tf32",
    "benchmark",
    "deterministic",
    "enabled",
    "flags",
    "is_available",
    "is_built",
    "version",
]

allow_tf32 = benchmark = deterministic = False
enabled = True
is_built = is_available

build = SimpleNamespace(cuda=None, hip=None)
nothing = SimpleNamespace()
absent = SimpleNamespace(is_available=lambda: False)


def version() -> None:
    """Return None, as PyTorch does where there is no cuDNN."""


def flags(**switches: Any) -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext()
