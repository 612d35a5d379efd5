"""Embeddings, bags of them and one-hot encoding against plain indexing."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lucid
from lucid import nn
from lucid.nn import functional as F
from lucid.testing import check_gradients

TABLE = np.float32([[3, -4], [1, 2], [-6, 8], [0.5, 0]])
INDICES = np.array([2, 0, 2, 1, 2, 3])


def table(device):
    return lucid.tensor(TABLE, device=device, requires_grad=True)


@pytest.mark.parametrize("shape", [(), (0,), (2, 3)], ids=str)
@pytest.mark.parametrize("dtype", [lucid.int64, lucid.int32])
def test_repeated_rows_add_their_gradients(shape, dtype, device, rng):
    indices, weight = np.resize(INDICES, shape), table(device)
    y = F.embedding(lucid.tensor(indices, dtype=dtype, device=device), weight)
    seed, expected = rng.standard_normal((*shape, 2), np.float32), np.zeros_like(TABLE)
    y.backward(lucid.tensor(seed, device=device))
    np.add.at(expected, indices, seed)
    assert_array_equal(y.numpy(), TABLE[indices], strict=True)
    assert_allclose(weight.grad.numpy(), expected, atol=1e-6)


@pytest.mark.parametrize(
    "options, gradient",
    [
        ({}, [1, 1, 3, 1]),
        ({"padding_idx": -2}, [1, 1, 0, 1]),
        ({"scale_grad_by_freq": True}, [1, 1, 1, 1]),
        ({"scale_grad_by_freq": True, "padding_idx": 0}, [0, 1, 1, 1]),
    ],
)
def test_options_that_shape_the_gradient(options, gradient, device):
    indices = lucid.tensor(INDICES.reshape(2, 3), device=device)
    for layer, extra in ((nn.Embedding, {}), (nn.EmbeddingBag, {"mode": "sum"})):
        module = layer.from_pretrained(table(device).detach(), freeze=False, **options, **extra)
        module(indices).sum().backward()
        assert module.weight.grad.T.tolist() == [gradient] * 2


def test_max_norm_shrinks_only_the_rows_looked_up(device):
    weight = table(device)
    y = F.embedding(lucid.tensor([2, 2, 3], device=device), weight, max_norm=1.0)
    y.sum().backward()
    assert_allclose(weight.numpy(), [[3, -4], [1, 2], [-0.6, 0.8], [0.5, 0]], rtol=1e-6)
    assert_array_equal(y.numpy(), weight.numpy()[[2, 2, 3]])
    assert weight.grad[:, 0].tolist() == [0, 0, 2, 1]


@pytest.mark.parametrize("dtype", [lucid.bfloat16, lucid.float32])
def test_a_row_used_many_times_does_not_stall(dtype, device):
    weight = lucid.zeros(2, 1, dtype=dtype, device=device, requires_grad=True)
    F.embedding(lucid.zeros(4096, dtype=lucid.int64, device=device), weight).sum().backward()
    assert weight.grad.dtype == dtype and weight.grad.tolist() == [[4096], [0]]


def test_new_tables():
    layer = nn.Embedding(5, 3, padding_idx=-1)
    assert layer.padding_idx == 4 and repr(layer) == "Embedding(5, 3, padding_idx=4)"
    assert (layer.weight != 0).all(1).tolist() == [True] * 4 + [False]
    assert not nn.Embedding.from_pretrained(lucid.ones(2, 2)).weight.requires_grad


def test_sparse_gradients_are_refused(device):
    y = nn.Embedding(3, 2, sparse=True, device=device)(lucid.tensor([1], device=device))
    with pytest.raises(RuntimeError, match="Pass sparse=False"):
        y.sum().backward()


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
class TestBag:
    @pytest.mark.parametrize("padding_idx", [None, 2])
    @pytest.mark.parametrize(
        "offsets, closed, bags",
        [
            (None, False, [[2, 0, 2], [1, 2, 3]]),
            ([0, 1, 1, 4], False, [[2], [], [0, 2, 1], [2, 3]]),
            ([0, 6], False, [INDICES, []]),
            ([0, 2, 5], True, [[2, 0], [2, 1, 2]]),
            ([], False, []),
        ],
    )
    def test_value_and_gradient(self, mode, offsets, closed, bags, padding_idx, device):
        weight = table(device)
        indices = lucid.tensor(INDICES if offsets is not None else bags, device=device)
        if offsets is not None:
            offsets = lucid.tensor(offsets, dtype=lucid.int64, device=device)
        y = F.embedding_bag(
            indices, weight, offsets, mode=mode, include_last_offset=closed, padding_idx=padding_idx
        )
        y.sum().backward()

        expected, gradient = np.zeros((len(bags), 2), np.float32), np.zeros_like(TABLE)
        for i, bag in enumerate(bags):
            if rows := [row for row in bag if row != padding_idx]:
                expected[i] = getattr(np, mode)(TABLE[rows], 0)
                if mode == "max":
                    gradient[np.take(rows, TABLE[rows].argmax(0)), [0, 1]] += 1
                else:
                    np.add.at(gradient, rows, 1 / len(rows) if mode == "mean" else 1)
        assert_allclose(y.numpy(), expected, rtol=1e-6, strict=True)
        assert_allclose(weight.grad.numpy(), gradient, rtol=1e-6)

    def test_differentiates_twice(self, mode):
        indices, offsets = lucid.tensor(INDICES), lucid.tensor([0, 2, 2, 4])
        weight = lucid.tensor(TABLE).double()
        check_gradients(
            lambda w: F.embedding_bag(indices, w, offsets, mode=mode) ** 2, weight, order=2
        )


def test_per_sample_weights(device):
    weight, indices = table(device), lucid.tensor([[2, 0], [1, 2]], device=device)
    scale = lucid.tensor([[1.0, 2.0], [3.0, -1.0]], device=device, requires_grad=True)
    y = F.embedding_bag(indices, weight, mode="sum", per_sample_weights=scale, padding_idx=1)
    y.sum().backward()
    assert y.tolist() == [[0, 0], [6, -8]]
    assert scale.grad.tolist() == [[2, -1], [0, 2]]
    assert weight.grad[:, 0].tolist() == [2, 0, 0, 0]


def test_look_ups_differentiate_twice(rng):
    indices = lucid.tensor(INDICES.reshape(2, 3))
    weight, scale = lucid.tensor(TABLE).double(), lucid.tensor(rng.normal(size=(2, 3))).double()
    check_gradients(lambda w: F.embedding(indices, w) ** 2, weight, order=2)
    check_gradients(
        lambda w, s: F.embedding_bag(indices, w, mode="sum", per_sample_weights=s) ** 2,
        weight,
        scale,
        order=2,
    )


def test_one_hot(device):
    indices = lucid.tensor(INDICES.reshape(2, 3), device=device)
    assert_array_equal(
        F.one_hot(indices).numpy(), np.eye(4, dtype=int)[indices.numpy()], strict=True
    )
    assert F.one_hot(indices[:0], 7).shape == (0, 3, 7)


@pytest.mark.parametrize("bad", [-1, 4, 2**40])
@pytest.mark.parametrize(
    "call",
    [
        F.embedding,
        F.embedding_bag,
        lambda i, w: F.embedding(i, w, max_norm=100.0),
        lambda i, w: F.one_hot(i, 4) * w.sum(),
        lambda i, w: F.gather_add(w, i),
    ],
)
def test_an_index_out_of_range(call, bad, device):
    with pytest.raises(IndexError, match=f"index {bad} is out of range"):
        total = call(lucid.tensor([[0, bad]], device=device), table(device)).sum()
        total.backward()
        total.item()


@pytest.mark.parametrize("offsets", [[1, 2], [0, 3, 2], [0, 7]], ids=str)
def test_bad_offsets(offsets, device):
    indices, offsets = (lucid.tensor(values, device=device) for values in (INDICES, offsets))
    with pytest.raises(IndexError, match="embedding_bag: offsets must"):
        F.embedding_bag(indices, table(device), offsets).numpy()


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda i, w: F.embedding(i.float(), w), "embedding: input must have an integer"),
        (lambda i, w: F.embedding(i, w[0]), "embedding: weight must be"),
        (lambda i, w: F.embedding(i, w, padding_idx=4), "embedding: padding_idx 4"),
        (lambda i, w: F.embedding_bag(i[0], w), "embedding_bag: input must be"),
        (lambda i, w: F.embedding_bag(i, w, i[0]), "embedding_bag: input must be"),
        (lambda i, w: F.embedding_bag(i, w, mode="min"), "embedding_bag: mode"),
        (lambda i, w: F.embedding_bag(i, w, per_sample_weights=w), "need mode='sum'"),
        (lambda i, w: F.one_hot(i[:0]), "one_hot: num_classes"),
    ],
)
def test_bad_arguments(call, message, device):
    with pytest.raises((IndexError, RuntimeError, ValueError), match=message):
        call(lucid.tensor([[0, 1]], device=device), table(device))
