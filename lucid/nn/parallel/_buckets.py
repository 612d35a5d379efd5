"""Gradients that travel together, in one flat array."""

from __future__ import annotations

import numpy as np

import lucid
from lucid.distributed._channel import Channel, Work
from lucid.distributed._reductions import travels_as
from lucid.distributed._transfers import cut
from lucid.nn.parallel._state import NAME, Named, in_runs, summary

#: The first bucket is small, so that the network has work early in backward.
_FIRST_BYTES = 2**20


class Bucket:
    """The gradients of some parameters of one dtype, then a mark for each that has a gradient."""

    def __init__(self, members: Named) -> None:
        self.members = members
        self.call = summary("gradient average", members)
        sizes = [parameter.numel() for _, parameter in members]
        self.values = np.empty(sum(sizes) + len(members), travels_as(members[0][1].dtype))
        *parts, self.marks = cut(self.values, [*sizes, len(members)])
        self.slots = [part.reshape(p.shape) for part, (_, p) in zip(parts, members, strict=True)]

    def send(self, channel: Channel) -> Work:
        """Start averaging the gradients as they are now. A missing one counts as zero."""
        grads = [parameter.grad for _, parameter in self.members]
        self.marks[:] = [grad is not None for grad in grads]
        # Dividing before the sum keeps it from overflowing, and costs no pass of its own.
        share = self.values.dtype.type(1 / len(channel.ranks))
        with np.errstate(all="ignore"):
            for (name, _), grad, slot in zip(self.members, grads, self.slots, strict=True):
                if grad is None:
                    slot[...] = 0
                elif grad.requires_grad:
                    raise RuntimeError(
                        f"{NAME}: cannot average the gradient of {name!r}, which was made with "
                        "create_graph=True. Use autograd.grad for the inner derivative."
                    )
                else:
                    np.multiply(grad.detach().numpy(), share, out=slot, dtype=slot.dtype)
        return channel.start(self.call, channel.transfers.all_reduce(self.values, "SUM"))

    def receive(self) -> None:
        """Put the averages in `.grad`, which stays None where no rank had a gradient."""
        for (_, parameter), slot, mark in zip(self.members, self.slots, self.marks, strict=True):
            if not mark:
                continue
            average = lucid.from_numpy(slot)
            if parameter.grad is None:
                parameter.grad = average.to(parameter, copy=True)
            else:
                parameter.grad.detach().copy_(average)


def make_buckets(parameters: Named, limit: float) -> list[Bucket]:
    """Group parameters, the last ones first, which is roughly how backward finishes them."""
    backwards = parameters[::-1]
    place = {name: index for index, (name, _) in enumerate(backwards)}
    runs: list[Named] = []
    for dtype in {parameter.dtype for _, parameter in backwards}:
        alike = [(name, parameter) for name, parameter in backwards if parameter.dtype is dtype]
        runs += in_runs(alike, min(_FIRST_BYTES, limit), limit)
    return [Bucket(run) for run in sorted(runs, key=lambda run: place[run[-1][0]])]
