"""The einops package on tensors, against its own results for NumPy arrays."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lucid
from lucid.testing import check_gradients

einops = pytest.importorskip("einops")

CALLS = {
    "rearrange": lambda x: einops.rearrange(x, "a b (c d) -> (d a) c b", d=2),
    "stack": lambda x: einops.rearrange([x, x * 2], "n a ... -> a n (...)"),
    "repeat": lambda x: einops.repeat(x, "a b c -> a n (b m) c", n=2, m=3),
    "einsum": lambda x: einops.einsum(x, x, "one b c, two b c -> two one"),
    "pack": lambda x: einops.pack([x, x[:, 0]], "a * c")[0],
    "unpack": lambda x: einops.unpack(x, [[], [2]], "a * c")[1],
} | {
    name: lambda x, name=name: einops.reduce(x, "a b (c 2) -> c a", name)
    for name in ("min", "max", "sum", "mean", "prod")
}


@pytest.mark.parametrize("name", CALLS)
def test_values_and_gradients(name, device, rng):
    values = rng.normal(size=(2, 3, 4)).astype(np.float32)
    x = lucid.tensor(values, device=device)
    assert_allclose(CALLS[name](x).numpy(), CALLS[name](values), 1e-5, 1e-6, strict=True)
    check_gradients(CALLS[name], x, fast=True)


def test_masks_shapes_and_parameters(device):
    mask = lucid.tensor([[[True, False]], [[True, True]]], device=device)
    assert einops.reduce(mask, "a b c -> a", "all").tolist() == [False, True]
    assert einops.reduce(mask, "a b c -> c", "any").tolist() == [True, True]
    assert einops.parse_shape(mask, "a _ c") == {"a": 2, "c": 2}
    weight = lucid.nn.Parameter(lucid.ones(1, 2, device=device))
    assert einops.asnumpy(einops.rearrange(weight, "a b -> b a")).tolist() == [[1], [1]]


def test_layers():
    from lucid.einops import Rearrange, Reduce, rearrange

    assert rearrange is einops.rearrange
    model = lucid.nn.Sequential(Rearrange("b (h w) -> b w h", h=2), Reduce("b w h -> b w", "max"))
    assert pickle.loads(pickle.dumps(model))(lucid.arange(6.0)[None]).tolist() == [[3, 4, 5]]
    assert repr(model[0]) == "Rearrange('b (h w) -> b w h', h=2)"


@pytest.mark.parametrize("order", ["einops, lucid", "lucid, einops"])
def test_either_may_be_imported_first(order):
    code = f"import gc, {order}; gc.collect(); einops.rearrange(lucid.ones(2, 3), 'a b -> b a')"
    subprocess.run([sys.executable, "-c", code], check=True)
