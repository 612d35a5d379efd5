"""The wrapper that trains one model on the batches of all ranks."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import lucid
from lucid import Tensor, _tree, distributed
from lucid.distributed._groups import channel_of, resolve
from lucid.nn import Module
from lucid.nn.parallel._averager import Averager
from lucid.nn.parallel._state import NAME, copy_from_first_rank, require_same_model


class DistributedDataParallel(Module):
    """Calls `module`, and makes `backward` average its gradients over the ranks.

    The ranks must have the same layers, and start from rank 0's values. Gradients travel in
    buckets of about `bucket_cap_mb` (25) MiB while backward still runs. With `broadcast_buffers`,
    each such backward ends by copying rank 0's buffers. A call by itself sends nothing.

    Unused parameters are always handled, so `find_unused_parameters`, `static_graph` and
    `gradient_as_bucket_view` change nothing. With `device_ids`, inputs move to the module's device.

    >>> lucid.distributed.init_process_group()
    >>> model = nn.parallel.DistributedDataParallel(nn.Linear(2, 1, bias=False))
    >>> model(lucid.ones(3, 2)).sum().backward()
    >>> list(model.state_dict()), model.module.weight.grad.tolist()
    (['module.weight'], [[3.0, 3.0]])
    >>> lucid.distributed.destroy_process_group()
    """

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[Any] | None = None,
        output_device: Any = None,
        dim: int = 0,
        broadcast_buffers: bool = True,
        init_sync: bool = True,
        process_group: distributed.ProcessGroup | None = None,
        bucket_cap_mb: float | None = None,
        find_unused_parameters: bool = False,
        check_reduction: bool = False,
        gradient_as_bucket_view: bool = False,
        static_graph: bool = False,
    ) -> None:
        super().__init__()
        if not isinstance(module, Module):
            raise TypeError(f"{NAME}: expected a Module, got {type(module).__name__}")
        if device_ids is not None and len(device_ids) > 1:
            raise ValueError(f"{NAME}: a rank drives one device, but device_ids is {device_ids}")
        if bucket_cap_mb is not None and not bucket_cap_mb >= 0:
            raise ValueError(f"{NAME}: bucket_cap_mb cannot be negative, got {bucket_cap_mb}")
        self.module = module
        self.device_ids = list(device_ids) if device_ids else None
        self.broadcast_buffers = bool(broadcast_buffers)
        self.bucket_cap_mb = 25.0 if bucket_cap_mb is None else float(bucket_cap_mb)
        self.process_group = resolve(NAME, process_group)
        channel = channel_of(NAME, process_group)
        options = {"broadcast_buffers": self.broadcast_buffers, "bucket_cap_mb": self.bucket_cap_mb}
        require_same_model(channel, module, {**options, "init_sync": bool(init_sync)})
        if not any(parameter.requires_grad for parameter in module.parameters()):
            raise RuntimeError(f"{NAME}: the module has no parameter that requires a gradient")
        if init_sync:
            buffers = module.named_buffers() if broadcast_buffers else ()
            copy_from_first_rank(channel, "start", [*module.named_parameters(), *buffers])
        self._start_averaging()

    def _start_averaging(self) -> None:
        channel, limit = channel_of(NAME, self.process_group), self.bucket_cap_mb * 2**20
        self._averager = Averager(self.module, channel, limit, self.broadcast_buffers)
        weakref.finalize(self, self._averager.detach)

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if lucid.is_grad_enabled():
            self._averager.attach(self.module)
        if self.device_ids:
            inputs, kwargs = _moved((inputs, kwargs), next(self.module.parameters()).device)
        return self.module(*inputs, **kwargs)

    @property
    def require_backward_grad_sync(self) -> bool:
        """Whether `backward` averages the gradients. `no_sync` turns it off for a while."""
        return self._averager.enabled

    @require_backward_grad_sync.setter
    def require_backward_grad_sync(self, enabled: bool) -> None:
        self._averager.enabled = bool(enabled)

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """Let gradients add up on each rank. The next `backward` outside averages the totals."""
        before, self.require_backward_grad_sync = self.require_backward_grad_sync, False
        try:
            yield
        finally:
            self.require_backward_grad_sync = before

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_averager"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._start_averaging()


def _moved(value: Any, device: Any) -> Any:
    return _tree.mapped(lambda tensor: tensor.to(device), value, Tensor)
