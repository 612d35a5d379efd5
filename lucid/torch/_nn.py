"""`torch.nn.DataParallel`, for the one device that there is."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import lucid
from lucid import nn
from lucid._publishing import publish as _publish

__all__ = ["DataParallel", "data_parallel"]


class DataParallel(nn.Module):
    """Calls `module`, whose `state_dict` keys gain the prefix "module.", as in PyTorch."""

    def __init__(
        self,
        module: nn.Module,
        device_ids: Sequence[Any] | None = None,
        output_device: Any = None,
        dim: int = 0,
    ) -> None:
        super().__init__()
        if device_ids is not None and len(device_ids) > 1:
            raise RuntimeError(
                f"DataParallel: Lucid drives one GPU, but device_ids is {list(device_ids)}. "
                "Use DistributedDataParallel to train in several processes."
            )
        self.module = module

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        device = next((parameter.device for parameter in self.module.parameters()), None)

        def moved(value: Any) -> Any:
            return value.to(device) if device and isinstance(value, lucid.Tensor) else value

        return self.module(*map(moved, inputs), **{k: moved(v) for k, v in kwargs.items()})


def data_parallel(
    module: nn.Module,
    inputs: Any,
    device_ids: Sequence[Any] | None = None,
    output_device: Any = None,
    dim: int = 0,
    module_kwargs: dict[str, Any] | None = None,
) -> Any:
    """Call `module` on `inputs`."""
    arguments = inputs if isinstance(inputs, tuple) else (inputs,)
    return DataParallel(module, device_ids)(*arguments, **module_kwargs or {})


_publish(__name__)
