"""A table of a model's layers."""

import contextlib
from dataclasses import dataclass
from typing import Any

import lucid
from lucid._tensor import Tensor
from lucid.nn._modules.module import Module

__all__ = ["summary"]


@dataclass
class Layer:
    """One call of a module. `parameters` and `flops` include those of its children."""

    name: str
    kind: str
    depth: int
    parameters: int = 0
    flops: int = 0
    output: Any = None


@dataclass
class Summary:
    """What `summary` found. Printing it gives the table."""

    layers: list[Layer]
    parameters: int
    trainable: int
    flops: int

    def __repr__(self) -> str:
        rows = [("layer", "output", "parameters", "FLOPs")]
        for layer in self.layers:
            title = f"{layer.name} ({layer.kind})" if layer.name else layer.kind
            numbers = f"{layer.parameters:,}", f"{layer.flops:,}"
            rows.append(("  " * layer.depth + title, str(layer.output), *numbers))
        a, b, c, d = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = [f"{row[0]:{a}}  {row[1]:{b}}  {row[2]:>{c}}  {row[3]:>{d}}" for row in rows]
        totals = (
            f"{self.parameters:,} parameters, {self.trainable:,} trainable; {self.flops:,} FLOPs"
        )
        return "\n".join([*lines, totals])


def _shapes(value: Any) -> Any:
    if isinstance(value, Tensor):
        return tuple(value.shape)
    if isinstance(value, dict):
        return {key: _shapes(item) for key, item in value.items()}
    return [_shapes(item) for item in value] if isinstance(value, tuple | list) else None


def summary(model: Module, *example: Any, max_depth: int = 3, **kwargs: Any) -> Summary:
    """Run a model on an example, and list each layer's output shape, parameters and FLOPs.

    The model runs in eval mode under `no_grad`, and is left in the mode that it was in.

    >>> nn.summary(nn.Sequential(nn.Linear(4, 2), nn.ReLU()), lucid.ones(1, 4))
    layer         output  parameters  FLOPs
    Sequential    (1, 2)          10     20
      0 (Linear)  (1, 2)          10     18
      1 (ReLU)    (1, 2)           0      2
    10 parameters, 10 trainable; 20 FLOPs
    """
    names = {module: name for name, module in model.named_modules()}
    layers: list[Layer] = []
    running: list[Layer] = []

    def begin(module: Module, args: Any) -> None:
        layer = Layer(names[module], type(module).__name__, len(running), flops=-flops.total)
        if layer.depth <= max_depth:
            layers.append(layer)
        running.append(layer)

    def end(module: Module, args: Any, output: Any) -> None:
        layer = running.pop()
        layer.flops += flops.total
        layer.output = _shapes(output)
        layer.parameters = sum(parameter.numel() for parameter in module.parameters())

    with contextlib.ExitStack() as stack, lucid.no_grad(), lucid.count_flops() as flops:
        for module in names:
            stack.enter_context(module.register_forward_pre_hook(begin))
            stack.enter_context(module.register_forward_hook(end))
            stack.callback(setattr, module, "training", module.training)
        model.eval()(*example, **kwargs)
    trainable = sum(p.numel() for p in model.parameters() if p.requires_grad)
    return Summary(layers, layers[0].parameters, trainable, flops.total)
