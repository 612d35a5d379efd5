"""`torch.utils.flop_counter`: the arithmetic of products, convolutions and attention, by module."""

from __future__ import annotations

import contextlib
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any, Self

import lucid
from lucid import nn
from lucid.torch._sources import lacks

__all__ = ["FlopCounterMode"]

#: The operations that PyTorch counts, and how many of their arguments come before a bias.
_COUNTED = {
    "Matmul": None, "RowsTimesMatrix": None, "SumOfOuterProducts": None, "Attention": None,
    "Recurrent": None, "Dot": None, "Linear": 2, "Convolution": 2, "ConvolutionTranspose": 2,
}  # fmt: skip


class FlopCounterMode(lucid.profiler.count_flops):
    """Counts the forward pass in a `with` block. A backward pass in there raises."""

    def __init__(
        self, mods: Any = None, depth: int = 2, display: bool = True, custom_mapping: Any = None
    ) -> None:
        if custom_mapping:
            raise NotImplementedError(lacks("FlopCounterMode(custom_mapping=...)"))
        super().__init__()
        self.depth, self.display = depth, display
        self.flop_counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._names: dict[int, str] = {}
        self._open = ["Global"]

    def __enter__(self) -> Self:
        self.flop_counts.clear()
        self._names.clear()
        self._hooks = contextlib.ExitStack()
        self._hooks.enter_context(nn.register_module_forward_pre_hook(self._enter_module))
        self._hooks.enter_context(nn.register_module_forward_hook(self._leave, always_call=True))
        return super().__enter__()

    def __exit__(self, *exception: Any) -> None:
        super().__exit__(*exception)
        self._hooks.close()
        if self.display:
            print(self.get_table())

    def _enter_module(self, module: nn.Module, args: Any) -> None:
        if id(module) not in self._names:
            for name, part in module.named_modules(prefix=type(module).__name__):
                self._names.setdefault(id(part), name)
        self._open.append(self._names[id(module)])

    def _leave(self, *call: Any) -> None:
        self._open.pop()

    def forward(self, op: Any, args: tuple[Any, ...], run: Callable[[], Any]) -> Any:
        if (name := op.name()) not in _COUNTED:
            return run()
        if _COUNTED[name]:
            args = (*args[: _COUNTED[name]], None)
        self.by_operation.clear()
        result = super().forward(op, args, run)
        for module in set(self._open):
            self.flop_counts[module].update(self.by_operation)
        return result

    def backward(self, node: Any, grad: Any, run: Callable[[], Any]) -> Any:
        raise NotImplementedError(lacks("a count of backward's arithmetic in FlopCounterMode"))

    def get_total_flops(self) -> int:
        """Return the count for the whole block."""
        return sum(self.flop_counts.get("Global", {}).values())

    def get_flop_counts(self) -> dict[str, dict[str, int]]:
        """Return the count of each kind of operation, for "Global" and for each module."""
        return {module: dict(counts) for module, counts in self.flop_counts.items()}

    def get_table(self, depth: int | None = None) -> str:
        """Return a line for each module, down to `depth`."""
        deepest = depth or self.depth or float("inf")
        rows = [row for row in sorted(self.flop_counts.items()) if row[0].count(".") < deepest]
        return "\n".join(f"{name:<40} {counts.total():>16,}" for name, counts in rows)
