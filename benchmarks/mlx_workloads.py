"""The `mlp` and `gpt` of `workloads.py`, written with `mlx.nn`. Each function returns a step."""

from collections.abc import Callable
from typing import Any

import mlx.core as mx
import mlx.nn as nn
import mlx.optimizers as optim
from mlx.utils import tree_flatten
from workloads import floats, initial_values, labels


class _Arrays:
    """What `floats` and `labels` need of a library."""

    tensor = mx.array


def _classifier(model: nn.Module, x: mx.array, y: mx.array, optimizer: Any) -> Callable[[], float]:
    # Without the "layers." that `nn.Sequential` adds, the names are those of the other libraries.
    named = {name.replace("layers.", ""): (name, p) for name, p in tree_flatten(model.parameters())}
    values = initial_values({name: p.shape for name, (_, p) in named.items()})
    model.load_weights([(name, mx.array(values[key])) for key, (name, _) in named.items()])
    gradient = nn.value_and_grad(
        model, lambda: nn.losses.cross_entropy(model(x), y, reduction="mean")
    )

    def step() -> float:
        loss, gradients = gradient()
        optimizer.update(model, gradients)
        mx.eval(loss, model.parameters(), optimizer.state)
        return loss.item()

    return step


def mlp(width: int = 512, batch: int = 128) -> Callable[[], float]:
    model = nn.Sequential(
        nn.Linear(784, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 10)
    )
    x, y = floats(_Arrays, batch, 784), labels(_Arrays, 10, batch)
    return _classifier(model, x, y, optim.Adam(1e-5, bias_correction=True))


class _Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.norm = heads, nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def __call__(self, x: mx.array) -> mx.array:
        parts = mx.split(self.qkv(self.norm(x)), 3, axis=2)
        q, k, v = (p.reshape(*x.shape[:2], self.heads, -1).swapaxes(1, 2) for p in parts)
        scale = q.shape[-1] ** -0.5
        mixed = mx.fast.scaled_dot_product_attention(q, k, v, scale=scale, mask="causal")
        x = x + self.out(mixed.swapaxes(1, 2).reshape(x.shape))
        return x + self.mlp(x)


def gpt(width: int = 128, heads: int = 4, length: int = 128, batch: int = 8) -> Callable[[], float]:
    vocabulary = 512
    model = nn.Sequential(
        nn.Embedding(vocabulary, width), *(_Block(width, heads) for _ in range(4)),
        nn.LayerNorm(width), nn.Linear(width, vocabulary),
    )  # fmt: skip
    x, y = (labels(_Arrays, vocabulary, batch, length, seed=seed) for seed in (1, 2))
    return _classifier(model, x, y, optim.AdamW(1e-5, bias_correction=True))


WORKLOADS = {"mlp": mlp, "gpt": gpt}
