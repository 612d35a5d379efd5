"""Short-time transforms and DLPack, against PyTorch."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import lucid


def agree(compute, *arrays):
    """Compare the results of `compute(library, *tensors)`, and the gradients of their squares."""
    found = []
    for library in (lucid, torch):
        inputs = [library.tensor(array, requires_grad=True) for array in arrays]
        results = compute(library, *inputs)
        loss = sum(y.abs().square().sum() for y in results if y.requires_grad)
        parts = [*results, *library.autograd.grad(loss, inputs)]
        found.append([part.detach().numpy() for part in parts])
    for got, want in zip(*found, strict=True):
        assert_allclose(got, want, rtol=1e-7, atol=1e-9, strict=True)


@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("onesided", [False, True])
@pytest.mark.parametrize("n_fft, length", [(8, None), (7, None), (8, 11)])
def test_istft(n_fft, length, onesided, center, rng):
    shape = (2, n_fft // 2 + 1 if onesided else n_fft, 5)
    spectra = rng.normal(size=shape) + 1j * rng.normal(size=shape)

    def compute(library, x, window):
        options = {"normalized": center, "length": length}
        results = [library.istft(x, n_fft, 3, None, window, center, **options)]
        if not onesided:
            results += [library.istft(x, n_fft, 3, None, window, return_complex=True, **options)]
        return results

    agree(compute, spectra, rng.uniform(0.5, 1, n_fft))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int64", "bool", "complex64"])
def test_dlpack_shares_memory_both_ways(dtype):
    theirs = torch.zeros(2, 3, dtype=getattr(torch, dtype))
    ours = lucid.from_dlpack(theirs.T)
    ours[1, 0] = 1
    assert ours.dtype is getattr(lucid, dtype) and theirs[0, 1] == 1
    ours = lucid.zeros(3, dtype=ours.dtype)
    torch.from_dlpack(ours[1:])[0] = 1
    assert ours.tolist() == torch.from_dlpack(ours[::-1]).tolist() == [0, 1, 0]
    assert lucid.from_dlpack(torch.utils.dlpack.to_dlpack(theirs)).tolist() == theirs.tolist()
    assert np.shape(torch.from_dlpack(lucid.to_dlpack(ours))) == (3,)
