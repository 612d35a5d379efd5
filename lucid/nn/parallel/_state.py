"""Keeping the copies of a model alike: comparing their layouts, and copying rank 0's values."""

from __future__ import annotations

import itertools
import json
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lucid import Tensor
from lucid.distributed._channel import Channel, DistError, by_rank
from lucid.distributed._tensors import describe, store
from lucid.distributed._transfers import as_bytes, cut
from lucid.nn import Module
from lucid.nn.parameter import is_lazy

NAME = "DistributedDataParallel"
Named = Sequence[tuple[str, Tensor]]

_BYTES_AT_ONCE = 64 * 2**20


def summary(what: str, tensors: Named) -> str:
    """Describe a transfer in words that differ between ranks whose tensors do."""
    layout = repr([(name, tensor.dtype, tuple(tensor.shape)) for name, tensor in tensors])
    return (
        f"{NAME}'s {what} of {tensors[0][0]!r} and {len(tensors) - 1} more "
        f"(layout {zlib.crc32(layout.encode()):08x})"
    )


def in_runs(tensors: Named, first_limit: float, limit: float) -> Iterator[Named]:
    """Cut a list into runs, each of which ends once it has reached its limit in bytes."""
    start = total = 0
    for stop, (_, tensor) in enumerate(tensors, 1):
        total += tensor.nbytes
        if total >= (limit if start else first_limit) or stop == len(tensors):
            yield tensors[start:stop]
            start, total = stop, 0


def _layout(module: Module) -> Iterator[str]:
    first_names: dict[int, str] = {}
    for kind, members in (
        ("parameter", module.named_parameters(remove_duplicate=False)),
        ("buffer", module.named_buffers(remove_duplicate=False)),
    ):
        for name, tensor in members:
            if is_lazy(tensor):
                raise RuntimeError(
                    f"{NAME}: {name!r} has no shape yet. Call the module once first."
                )
            first = first_names.setdefault(id(tensor), name)
            frozen = ", frozen" if kind == "parameter" and not tensor.requires_grad else ""
            tie = f", tied to {first!r}" if first != name else ""
            yield f"{kind} {name!r}, {describe(NAME, name, tensor)}{frozen}{tie}"


def require_same_model(channel: Channel, module: Module, options: dict[str, Any]) -> None:
    """Raise on every rank if any has other parameters, buffers or options than the rest."""
    own = [*(f"{option}={value}" for option, value in options.items()), *_layout(module)]
    layouts = channel.run(f"{NAME}()", channel.transfers.all_gather_bytes(json.dumps(own).encode()))
    for entries in itertools.zip_longest(*map(json.loads, layouts), fillvalue="nothing more"):
        if len(set(entries)) > 1:
            texts = by_rank(dict(zip(channel.ranks, entries, strict=True)))
            raise DistError(
                f"{NAME}: the ranks have different models. They first differ in:{texts}"
            )


def copy_from_first_rank(channel: Channel, what: str, tensors: Named) -> None:
    """Give every rank the values that the group's first rank has."""
    for run in in_runs(tensors, _BYTES_AT_ONCE, _BYTES_AT_ONCE):
        own = [as_bytes(tensor.detach().numpy()) for _, tensor in run]
        data = channel.run(summary(what, run), channel.transfers.broadcast(np.concatenate(own), 0))
        for (_, tensor), old, new in zip(run, own, cut(data, [a.size for a in own]), strict=True):
            # Leave equal values alone: a retained graph may have saved them, or they are read-only.
            if not np.array_equal(old, new):
                store(NAME, tensor, new.copy())
