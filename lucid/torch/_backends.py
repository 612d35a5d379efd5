"""`torch.backends` and `torch.version`. Scripts may set the switches, which change nothing."""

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
]

allow_tf32 = benchmark = deterministic = False
enabled = True
is_built = is_available

version = SimpleNamespace(cuda=None, hip=None)


def flags(**switches: Any) -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext()
