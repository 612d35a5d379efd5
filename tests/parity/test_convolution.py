"""Convolution and pooling against PyTorch, with options drawn at random."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import lucid


def run(library, name, arrays, options, device):
    """Return a function's output, and its gradients for a fixed cotangent."""
    leaves = [library.tensor(a, device=device, requires_grad=True) for a in arrays]
    y = getattr(library.nn.functional, name)(*leaves, **options)
    seed = np.random.default_rng(1).standard_normal(tuple(y.shape), np.float32)
    y.backward(library.tensor(seed, device=device))
    return [t.detach().cpu().numpy() for t in (y, *(leaf.grad for leaf in leaves))]


def compare(name, arrays, options, device):
    """Compare the libraries, and say whether PyTorch accepted the call."""
    try:
        expected = run(torch, name, arrays, options, "cpu")
    except RuntimeError:
        return False
    if not expected[0].size:  # only some of its back ends refuse an empty output; Lucid does
        return False
    for got, want in zip(run(lucid, name, arrays, options, device), expected, strict=True):
        tolerance = 1e-5 * np.abs(want).max() + 1e-6
        assert_allclose(got, want, atol=tolerance, strict=True, err_msg=f"{name} {options}")
    return True


def per_axis(rng, rank, low, high):
    return tuple(rng.integers(low, high + 1, rank).tolist())


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("transposed", [False, True])
def test_convolution(rank, transposed, device, rng):
    compared = 0
    for _ in range(60):
        groups, inputs, outputs = per_axis(rng, 3, 1, 3)
        options = {
            "stride": per_axis(rng, rank, 1, 3),
            "padding": per_axis(rng, rank, 0, 3),
            "dilation": per_axis(rng, rank, 1, 3),
            "groups": groups,
        }
        channels = (groups * inputs, outputs) if transposed else (groups * outputs, inputs)
        if transposed:
            limits = np.maximum(options["stride"], options["dilation"])
            options["output_padding"] = tuple(rng.integers(limits).tolist())
        shapes = [
            (2, groups * inputs, *per_axis(rng, rank, 3, 7)),
            (*channels, *per_axis(rng, rank, 1, 3)),
            (groups * outputs,),
        ]
        name = f"conv{'_transpose' * transposed}{rank}d"
        compared += compare(
            name, [rng.standard_normal(s, np.float32) for s in shapes], options, device
        )
    assert compared > 30


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("kind", ["max", "avg"])
def test_pooling(rank, kind, device, rng):
    compared = 0
    for _ in range(40):
        kernel = per_axis(rng, rank, 1, 4)
        options = {
            "kernel_size": kernel,
            "stride": per_axis(rng, rank, 1, 4),
            "padding": tuple(rng.integers(np.array(kernel) // 2 + 1).tolist()),
            "ceil_mode": bool(rng.integers(2)),
        }
        if kind == "max":
            options["dilation"] = per_axis(rng, rank, 1, 2)
        else:
            options["count_include_pad"] = bool(rng.integers(2))
        x = rng.integers(-3, 3, (2, rng.integers(1, 7), *per_axis(rng, rank, 4, 9)))
        compared += compare(f"{kind}_pool{rank}d", [x.astype(np.float32)], options, device)
    assert compared > 20


@pytest.mark.parametrize("channels, side", [(16, 20), (40, 13), (128, 8)])
def test_3x3_layers_keep_float32_accuracy(channels, side, rng):
    arrays = [
        np.maximum(rng.standard_normal((8, channels, side, side)), 0),
        rng.standard_normal((channels, channels, 3, 3)),
    ]
    arrays = [a.astype(np.float32) for a in arrays]
    exact = run(torch, "conv2d", [a.astype(float) for a in arrays], {"padding": 1}, "cpu")
    for got, want in zip(run(lucid, "conv2d", arrays, {"padding": 1}, "cpu"), exact, strict=True):
        assert np.linalg.norm(got - want) < 1e-6 * np.linalg.norm(want)
