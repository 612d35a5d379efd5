"""What packages take from `torch.distributed` when they are imported, even for one process."""

from __future__ import annotations

from dataclasses import dataclass

from lucid.distributed import ReduceOp

__all__ = ["Partial", "Placement", "ReduceOp", "Replicate", "Shard"]

ReduceOp.RedOpType = ReduceOp  # type: ignore[attr-defined]


@dataclass(frozen=True)
class Placement:
    """How a tensor would be spread over processes. Lucid lacks the `DTensor` that is spread."""


@dataclass(frozen=True)
class Replicate(Placement):
    """Each process has all of it."""


@dataclass(frozen=True)
class Shard(Placement):
    """Each process has a slice along `dim`."""

    dim: int


@dataclass(frozen=True)
class Partial(Placement):
    """Each process has a term of it."""

    reduce_op: str = "sum"
