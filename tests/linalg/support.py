"""Inputs in every memory layout, and comparisons with NumPy's results."""

import numpy as np
from numpy.testing import assert_allclose

import lucid

LAYOUTS = ["plain", "transposed", "stepped", "expanded"]


def draw(rng, *shape, complex=False):
    values = rng.normal(size=shape)
    return values + 1j * rng.normal(size=shape) if complex else values


def laid_out(values, layout, device):
    """Return a single-precision tensor, and its values. `"expanded"` repeats the first slice."""
    values = values.astype(np.complex64 if values.dtype.kind == "c" else np.float32)
    if layout == "transposed" and values.ndim > 1:
        x = lucid.tensor(values.mT, device=device).mT
    elif layout == "stepped" and values.ndim:
        x = lucid.tensor(np.repeat(values[..., ::-1], 2, -1), device=device)[..., ::-2]
    elif layout == "expanded" and values.ndim:
        x = lucid.tensor(values[:1], device=device).expand(values.shape)
    else:
        x = lucid.tensor(values, device=device)
    return x, x.numpy().astype(np.promote_types(values.dtype, np.float64))


def assert_matches(got, want, device, tolerance=2e-4):
    pairs = zip(got, want, strict=True) if isinstance(want, tuple) else [(got, want)]
    for tensor, array in pairs:
        assert tensor.device == device and tensor.shape == np.shape(array)
        assert tensor.dtype not in (lucid.float64, lucid.complex128)
        assert_allclose(tensor, array, rtol=tolerance, atol=tolerance)
