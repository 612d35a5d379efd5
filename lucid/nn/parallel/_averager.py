"""Averaging a module's gradients over the ranks while backward still runs.

Buckets leave in a fixed order, each as soon as it is full. One that waits for an unused parameter
leaves when backward ends, so the ranks make the same calls whichever parameters each has used.
"""

from __future__ import annotations

from typing import Any

from lucid import Tensor
from lucid._hook_table import HookHandle
from lucid.autograd import after_backward
from lucid.distributed._channel import Channel, Work
from lucid.nn import Module
from lucid.nn.parallel._buckets import Bucket, make_buckets
from lucid.nn.parallel._state import NAME, Named, copy_from_first_rank


class Averager:
    """Hooks into the parameters of `module`, until `detach`."""

    def __init__(self, module: Module, channel: Channel, limit: float, buffers: bool) -> None:
        self.channel, self.limit, self.copies_buffers = channel, limit, buffers
        self.enabled = True
        self._parameters: Named = []
        self._hooks: dict[int, tuple[Tensor, HookHandle]] = {}
        self._buckets: list[Bucket] = []
        self._bucket_of: dict[int, int] = {}
        self._planned_for: list[Any] = []
        # For the backward pass under way: the parameters that each bucket lacks, and those sent.
        self._missing: list[set[int]] = []
        self._sent: list[Work] = []
        self.attach(module)

    def attach(self, module: Module) -> None:
        """Hook the parameters that have been added or unfrozen since the last call."""
        self.module, self._parameters = module, list(module.named_parameters())
        for key in self._hooks.keys() - {id(parameter) for _, parameter in self._parameters}:
            self._hooks.pop(key)[1].remove()
        for _, parameter in self._parameters:
            if id(parameter) not in self._hooks and parameter.requires_grad:
                handle = parameter.register_post_accumulate_grad_hook(self._on_gradient)
                self._hooks[id(parameter)] = parameter, handle

    def detach(self) -> None:
        for _, handle in self._hooks.values():
            handle.remove()

    def _on_gradient(self, parameter: Tensor) -> None:
        if not self.enabled:
            return
        if after_backward(self._finish):
            self._begin()
        index = self._bucket_of[id(parameter)]
        if index < len(self._sent):
            name = next(name for name, other in self._parameters if other is parameter)
            raise RuntimeError(
                f"{NAME}: {name!r} got a second gradient, from a backward inside a backward, after "
                "its first was sent. Use lucid.utils.checkpoint, which does not nest them."
            )
        self._missing[index].discard(id(parameter))
        while len(self._sent) < len(self._buckets) and not self._missing[len(self._sent)]:
            self._sent.append(self._buckets[len(self._sent)].send(self.channel))
        self.channel.advance()

    def _begin(self) -> None:
        for work in self._sent:  # of a pass that raised; they still use the buckets' memory
            self.channel.wait(work, self.channel.timeout)
        trained = [(name, p) for name, p in self._parameters if p.requires_grad]
        layout = [(name, id(p), p.dtype, p.shape) for name, p in trained]
        if layout != self._planned_for:
            self._buckets, self._planned_for = make_buckets(trained, self.limit), layout
            self._bucket_of = {
                id(p): index
                for index, bucket in enumerate(self._buckets)
                for _, p in bucket.members
            }
        self._missing = [{id(p) for _, p in bucket.members} for bucket in self._buckets]
        self._sent = []

    def _finish(self) -> None:
        for bucket in self._buckets[len(self._sent) :]:
            self._sent.append(bucket.send(self.channel))
        for bucket, work in zip(self._buckets, self._sent, strict=True):
            work.wait()
            bucket.receive()
        if self.copies_buffers:
            copy_from_first_rank(self.channel, "broadcast", list(self.module.named_buffers()))
