"""The GPU takes MLX's fused kernels, compiles lazily, and keeps images channels-last."""

import os
import subprocess
import sys

import numpy as np
import pytest

import lucid
from lucid import nn
from lucid._backend.gpu import mx
from lucid.nn import functional as F
from lucid.nn._kernel import convolution

FAST = {
    "layer_norm": lambda x: F.layer_norm(x, (4,)),
    "rms_norm": lambda x: F.rms_norm(x, (4,)),
    "scaled_dot_product_attention": lambda x: F.scaled_dot_product_attention(x, x, x),
    "cross_entropy": lambda x: F.cross_entropy(x[0, 0], lucid.arange(3, device="gpu")),
}


@pytest.mark.parametrize("name", FAST)
def test_it_takes_the_fast_kernel(name, monkeypatch):
    kernel, calls = getattr(mx.fast, name), []
    monkeypatch.setattr(mx.fast, name, lambda *a, **k: calls.append(a) or kernel(*a, **k))
    FAST[name](lucid.ones(1, 2, 3, 4, device="gpu"))
    assert len(calls) == 1


def test_images_stay_channels_last_between_convolutions(monkeypatch, rng):
    first, second, third = (nn.Conv2d(3, 3, 3, padding=1).to("gpu") for _ in range(3))
    norm, operands = nn.BatchNorm2d(3).to("gpu"), []

    def watched(x):
        operands.append(mx.moveaxis(x, 1, -1))
        return operands[-1]

    x_shape = (2, 16, 16, 3)  # the model's input, in the first weight's gradient
    x = F.max_pool2d(first(lucid.randn(2, 3, 16, 16, device="gpu")).relu(), 2)
    monkeypatch.setattr(convolution, "channels_last", watched)
    x = F.gelu(norm(second(x)) + x)
    y = F.silu(third(F.avg_pool2d(x, 2)) * 0.5)
    y.backward(lucid.randn_like(y))
    images = [np.asarray(array) for array in operands if array.shape[0] == 2]
    assert len(images) > 6
    assert [image.shape for image in images if not image.flags.c_contiguous] == [x_shape]


COMPILING = """
import mlx.core as mx
wrapped, compile = [], mx.compile
mx.compile = lambda function: wrapped.append(function.__name__) or compile(function)

import lucid
from lucid.nn import functional as F

def run(device):
    x = lucid.tensor([-1.0, 0.5, 2.0], device=device, requires_grad=True)
    optimizer = lucid.optim.AdamW([x], lr=0.1)
    assert not wrapped
    for _ in range(3):
        optimizer.zero_grad()
        F.gelu(x).sum().backward()
        optimizer.step()
    return x.detach().cpu()

expected = run("cpu")
lucid.testing.assert_close(run("gpu"), expected)
assert len(wrapped) == 3, wrapped  # the activation, its gradient and the step, once each
"""


def test_compilation_waits_for_first_use_and_gives_the_same_answers():
    environment = {k: v for k, v in os.environ.items() if k != "MLX_DISABLE_COMPILE"}
    subprocess.run([sys.executable, "-c", COMPILING], env=environment, check=True, timeout=300)
