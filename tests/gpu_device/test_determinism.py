"""With `use_deterministic_algorithms`, sums by index avoid the GPU's atomics."""

import numpy as np
import pytest

import lucid
from lucid._backend.gpu import add_at, mx
from lucid.nn import functional as F
from lucid.testing import assert_close

# Each takes floats of shape (6, 8), and integers below 6 of the same shape.
SUMS = {
    "indexing": lambda x, i: x[i],
    "indexing complex": lambda x, i: lucid.complex(x, 2 * x)[i].abs(),
    "indexing two axes": lambda x, i: x[i, i.flip(0)],
    "embedding": lambda x, i: F.embedding(i, x),
    "embedding_bag": lambda x, i: F.embedding_bag(i, x),
    "gather": lambda x, i: x.gather(0, i),
    "index_add": lambda x, i: x.index_add(0, i[:, 0], x),
    "index_put": lambda x, i: x.index_put((i[:, 0],), x, accumulate=True),
    "scatter_add": lambda x, i: x.scatter_add(1, i, x),
    "scatter_reduce": lambda x, i: x.scatter_reduce(1, i, x, "amax"),
    "max_pool": lambda x, i: F.max_pool2d(x[None], 3, stride=1),
    "fold": lambda x, i: F.fold(x[None], (3, 6), (2, 3)),
    "interpolate": lambda x, i: F.interpolate(x[None, None], scale_factor=1.5, mode="bilinear"),
    "no indices": lambda x, i: x[i[:0]],
}


@pytest.mark.parametrize("function", SUMS.values(), ids=SUMS)
def test_values_and_gradients_need_no_atomics(function, deterministic):
    x, indices = lucid.randn(6, 8), lucid.randint(6, (6, 8))

    def run(device):
        leaf = x.to(device).detach().requires_grad_()
        out = function(leaf, indices.to(device))
        return out.cpu(), lucid.autograd.grad(out.square().sum(), leaf).cpu()

    assert_close(run("gpu"), run("cpu"), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("count", [1, 2, 31, 32, 33, 1000])
@pytest.mark.parametrize("rows", [1, 7, 500])
def test_ordered_sums_match_numpy(rows, count, rng, deterministic):
    base = rng.standard_normal((rows, 2), np.float32)
    values, where = rng.standard_normal((count, 2), np.float32), rng.integers(rows, size=count)
    values[0, 0] = np.inf  # which must stay in its own row
    got = add_at(mx.array(base), mx.array(where), mx.array(values))
    np.add.at(base, where, values)
    np.testing.assert_allclose(np.array(got), base, rtol=1e-4, atol=1e-4)
