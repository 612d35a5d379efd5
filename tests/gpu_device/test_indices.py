"""An index out of range never reaches MLX, and always becomes an `IndexError`."""

import numpy as np
import pytest
from gpu_device.support import recorded_waits

import lucid
from lucid._backend.gpu import mx
from lucid._backend.kinds import mlx_xp
from lucid.nn import functional as F

# Each takes a (3, 3) tensor and two indices.
CALLS = {
    "read": lambda x, i: x[i],
    "read two axes": lambda x, i: x[i, i],
    "write": lambda x, i: x.clone().index_put_((i,), x[0]),
    "index_select": lambda x, i: x.index_select(1, i),
    "index_add": lambda x, i: x.index_add(0, i, x[:2]),
    "index_fill": lambda x, i: x.index_fill(0, i, 1.0),
    "gather": lambda x, i: x.gather(1, i[None]),
    "scatter": lambda x, i: x.scatter(1, i[None], x[:1, :2]),
    "scatter_reduce": lambda x, i: x.scatter_reduce(1, i[None], x[:1, :2], "amax"),
    "take": lambda x, i: x[0].take(i),
    "embedding": lambda x, i: F.embedding(i, x),
    "embedding_bag": lambda x, i: F.embedding_bag(i[None], x),
    "gather_add": lambda x, i: F.gather_add(x, i[None]),
    "cross_entropy": lambda x, i: F.cross_entropy(x[:2], i, x[2].detach()),
    "nll_loss": lambda x, i: F.nll_loss(x[:2], i),
    "multi_margin_loss": lambda x, i: F.multi_margin_loss(x[:2], i),
    "max_unpool1d": lambda x, i: F.max_unpool1d(x[:1, :2], i[None], 2, 1),
}


@pytest.fixture
def table(monkeypatch, uncompiled):
    """A tensor to index, while MLX's gathers assert that their indices are in range."""

    def watched(function):
        def call(array, indices, axis=None):
            size = array.size if axis is None else array.shape[axis]
            values = np.ravel(mx.array(indices).tolist())
            assert ((values >= -size) & (values < size)).all(), "a bad index reached MLX"
            return function(array, indices, axis)

        return call

    monkeypatch.setattr(mlx_xp(), "take_along_axis", watched(mx.take_along_axis))
    for name in ("take", "take_along_axis"):
        monkeypatch.setattr(mx, name, watched(getattr(mx, name)))
    return lucid.ones(3, 3, device="gpu", requires_grad=True)


@pytest.mark.parametrize("bad", [3, -4, 2**40, -(2**62)])
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
class TestBadIndex:
    def test_one_from_the_host_raises_at_once(self, call, bad, table):
        indices = lucid.tensor([[0], [bad]]).to("gpu").flatten()
        with pytest.raises(IndexError, match=f"index {bad} "):
            call(table, indices)

    def test_one_from_the_device_raises_at_the_next_read(self, call, bad, table):
        out = call(table, lucid.tensor([0, bad], device="gpu") * 1)
        out.backward()
        with pytest.raises(IndexError, match=f"index {bad} "):
            out.tolist()
        assert table.grad.isfinite().all().item()  # and the error is raised only once


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_checks_do_not_wait(call):
    x, indices = lucid.ones(3, 3, device="gpu"), lucid.arange(2, device="gpu") * 2
    with recorded_waits() as waits:
        call(x, indices)
    assert waits == []


@pytest.mark.parametrize("key", [3, -4, [0, 3], np.array([-4]), lucid.tensor([3])], ids=repr)
def test_python_and_cpu_indices_raise_at_once(key, table):
    with pytest.raises(IndexError):
        table[key]


def test_an_error_outlives_later_steps_and_its_own_result():
    x, one = lucid.ones(3, device="gpu"), lucid.ones(1, dtype=lucid.int64, device="gpu")
    x[one * 7]
    for _ in range(200):
        x[one * 2]
    with pytest.raises(IndexError, match="index 7 "):
        lucid.gpu.synchronize()


def test_a_write_outdates_what_the_host_knew():
    x, indices = lucid.ones(3, device="gpu"), lucid.tensor([0, 9], device="gpu")
    assert x[indices[:1]].tolist() == [1.0]
    indices[1] = 2
    assert x[indices].tolist() == [1.0, 1.0]
    indices += 5
    with pytest.raises(IndexError):
        x[indices].tolist()


def test_an_ignored_class_does_not_hide_a_bad_one():
    logits = lucid.zeros(3, 2, device="gpu")
    with pytest.raises(IndexError, match="index -5 "):
        F.cross_entropy(logits, lucid.tensor([-100, -5, 1], device="gpu")).item()
