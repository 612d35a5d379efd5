"""More cases of the kinds of fault in `test_known_pitfalls.py`, on both devices."""

import numpy as np
import pytest

import lucid
from lucid import autograd
from lucid.nn import functional as F

MANY = 70_000  # more than float16 can count

# Each result fits in float16, but a total, a count or a square on the way to it does not.
WIDE_INSIDE = {
    "logsumexp": lambda x: x[0].expand(MANY, 4).logsumexp(0),
    "logcumsumexp": lambda x: (x[0, 0] / 100).expand(MANY).logcumsumexp(0)[-1] * 1000,
    "ties": lambda x: x[0, 0].expand(MANY).amax() * 64,
    "cov": lambda x: x.repeat(1, 100).cov(),
    "corrcoef": lambda x: (x * 4).corrcoef() * 100,
    "addr": lambda x: x.new_zeros(4).addr(x[0], x[1], alpha=0.01),
    "kl_div": lambda x: F.kl_div(
        -x.repeat(100, 1), x.detach().repeat(100, 1) / 256, reduction="batchmean"
    ),
    "lp_pool": lambda x: F.lp_pool1d(x, 2, 2),
    "local_response_norm": lambda x: F.local_response_norm(x[..., None], 2),
    "embedding_bag": lambda x: F.embedding_bag(x.new_zeros(1, 1000).long(), x),
    "cosine_embedding": lambda x: F.cosine_embedding_loss(x, x.flip(1), x.new_ones(2)) * 100,
}


@pytest.mark.parametrize("name", WIDE_INSIDE)
def test_float16_holds_no_intermediate_total(name, device):
    def results(dtype, device):
        values = [[256, 320, 384, 448], [448, 288, 400, 272]]
        x = lucid.tensor(values, dtype=dtype, device=device, requires_grad=True)
        y = WIDE_INSIDE[name](x)
        assert y.dtype is dtype
        return np.array(y.tolist()), np.array(autograd.grad(y, x).tolist())

    pairs = zip(results(lucid.float16, device), results(lucid.float64, "cpu"), strict=True)
    for got, exact in pairs:
        np.testing.assert_allclose(got, exact, atol=0.01 * np.abs(exact).max())


def test_padding_and_patches_pass_complex_gradients(device):
    z = lucid.tensor([[[1 + 2j, 3j]]], device=device, requires_grad=True)
    energy = F.unfold(F.pad(z, (1, 1)), (1, 2)).abs().square().sum()
    np.testing.assert_allclose(autograd.grad(energy, z).tolist(), [[[4 + 8j, 12j]]], atol=1e-5)
