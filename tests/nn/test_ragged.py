"""Ragged batches, maxout and hashed embeddings against loops over the sequences."""

import math

import mmh3
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lucid
from lucid import nn
from lucid.nn import functional as F
from lucid.testing import check_gradients


def split(x, lengths):
    return np.split(x, np.cumsum(lengths)[:-1])


def windows(sequence):
    padded = np.pad(sequence, [(2, 2), (0, 0)])
    return np.hstack([padded[i : i + len(sequence)] for i in range(5)])


def padded(x, lengths):
    return np.stack([np.pad(s, [(0, 6 - len(s)), (0, 0)]) for s in split(x, lengths)])


SOME_EMPTY, NONE_EMPTY, TERMS = [0, 4, 1, 0, 2, 0], [4, 1, 2], np.array([[6, 0, 6], [1, 2, 3]])
FUNCTIONS = {
    # function, shape of its input, reference
    "segment_sum": (
        lambda x: F.segment_sum(x, SOME_EMPTY),
        (7, 2, 2),
        lambda x: np.stack([s.sum(0) for s in split(x, SOME_EMPTY)]),
    ),
    "segment_mean": (
        lambda x: F.segment_mean(x, np.array(SOME_EMPTY, np.uint8)),
        (7,),
        lambda x: np.stack([s.sum(0) / max(len(s), 1) for s in split(x, SOME_EMPTY)]),
    ),
    "segment_max": (
        lambda x: F.segment_max(x, lucid.tensor(NONE_EMPTY, device=x.device)),
        (7, 3),
        lambda x: np.stack([s.max(0) for s in split(x, NONE_EMPTY)]),
    ),
    "seq2col": (
        lambda x: F.seq2col(x, 2, SOME_EMPTY),
        (7, 2),
        lambda x: np.vstack([windows(s) for s in split(x, SOME_EMPTY)]),
    ),
    "seq2col of one sequence": (lambda x: F.seq2col(x, 2), (3, 2), windows),
    "pad_ragged": (
        lambda x: F.pad_ragged(x, SOME_EMPTY, 3),
        (7, 2),
        lambda x: padded(x, SOME_EMPTY),
    ),
    "unpad_ragged": (
        lambda x: F.unpad_ragged(x, [2, 0, 3]),
        (3, 3, 2),
        lambda x: np.vstack([x[0, :2], x[2]]),
    ),
    "maxout": (F.maxout, (2, 3, 4), lambda x: x.max(-1)),
    "gather_add": (
        lambda x: F.gather_add(x, lucid.tensor(TERMS, device=x.device)),
        (7, 2),
        lambda x: x[TERMS].sum(1),
    ),
}


@pytest.mark.parametrize("function, shape, reference", FUNCTIONS.values(), ids=FUNCTIONS)
class TestFunction:
    @pytest.mark.parametrize("create_graph", [False, True])
    def test_value_and_gradient(self, function, shape, reference, create_graph, device, rng):
        values = rng.normal(size=shape)
        x = lucid.tensor(values, dtype=lucid.float32, device=device, requires_grad=True)
        y = function(x)
        assert_allclose(y.numpy(), reference(values).astype(np.float32), atol=1e-6, strict=True)
        got = lucid.autograd.grad((y * y).sum(), x, create_graph=create_graph)
        steps = 1e-6 * np.eye(values.size).reshape(-1, *shape)
        rises = [(reference(values + h) ** 2 - reference(values - h) ** 2).sum() for h in steps]
        assert_allclose(got.numpy().ravel(), np.divide(rises, 2e-6), atol=1e-5)

    def test_differentiates_twice(self, function, shape, reference, rng):
        x = lucid.tensor(rng.normal(size=shape)).double()
        check_gradients(lambda x: function(x) ** 2, x, order=2)

    def test_keeps_bfloat16(self, function, shape, reference, device):
        x = lucid.ones(shape, dtype=lucid.bfloat16, device=device, requires_grad=True)
        y = function(x)
        y.sum().backward()
        assert y.dtype == x.grad.dtype == lucid.bfloat16
        assert_array_equal(y.float().numpy(), reference(np.ones(shape)))


@pytest.mark.parametrize(
    "function, shape, expected",
    [
        (lambda x: F.segment_sum(x, []), (0, 3), (0, 3)),
        (lambda x: F.segment_mean(x, [0, 0]), (0, 3), (2, 3)),
        (lambda x: F.segment_max(x, []), (0, 3), (0, 3)),
        (lambda x: F.segment_max(x, [2]), (2, 0), (1, 0)),
        (lambda x: F.seq2col(x, 1), (0, 3), (0, 9)),
        (lambda x: F.pad_ragged(x, [0, 0], 4), (0, 3), (2, 0, 3)),
        (lambda x: F.unpad_ragged(x, [0, 0]), (2, 4, 3), (0, 3)),
        (F.maxout, (0, 3), (0,)),
        (lambda x: F.gather_add(x, x[:2, :0].long()), (4, 3), (2, 3)),
    ],
)
def test_nothing_to_work_on(function, shape, expected, device):
    x = lucid.ones(shape, device=device, requires_grad=True)
    y = function(x)
    y.sum().backward()
    assert y.shape == expected and x.grad.shape == shape
    assert not y.numpy().any() and not x.grad.numpy().any()


def test_the_first_maximum_or_nan_wins(device):
    rows = [[1, 5, 5], [math.inf, math.nan, math.nan], [-math.inf] * 3]
    for function in (F.maxout, lambda x: F.segment_max(x.T, [3])[0]):
        x = lucid.tensor(rows, device=device, requires_grad=True)
        y = function(x)
        y.sum().backward()
        assert_array_equal(y.numpy(), [5, math.nan, -math.inf])
        assert x.grad.tolist() == [[0, 1, 0], [0, 1, 0], [1, 0, 0]]


def test_a_long_sequence_does_not_drift(device):
    x = lucid.full((1_000_001, 1), 0.1, device=device)
    assert_allclose(F.segment_mean(x, [1, 1_000_000]).numpy(), 0.1, rtol=1e-4)


def test_padding_keeps_large_token_ids(device):
    ids = lucid.tensor([2**62 + 1, -5, 7], device=device)
    batch = F.pad_ragged(ids, [1, 2])
    assert batch.tolist() == [[2**62 + 1, 0], [-5, 7]]
    assert F.unpad_ragged(batch, [1, 2]).tolist() == ids.tolist()


def murmur(key, seed):
    digest = mmh3.mmh3_x64_128_digest(int(key).to_bytes(8, "little", signed=True), seed)
    return np.frombuffer(digest, "<u4")


@pytest.mark.parametrize("seed", [0, 7, 2**32 - 1])
def test_hash_ids_is_murmurhash3(seed, device, rng):
    ids = np.array([0, 1, -1, 2**63 - 1, -(2**63), *rng.integers(-(2**63), 2**63, 45)])
    expected = np.array([murmur(key, seed) for key in ids]).reshape(5, 10, 4)
    for view in (ids, ids.view(np.uint64)):
        got = F.hash_ids(lucid.tensor(view.reshape(5, 10), device=device), seed)
        assert_array_equal(got.numpy(), expected, strict=True)


def test_hash_embedding(device):
    layer, ids = nn.HashEmbedding(11, 3, seed=5, device=device), [4, 2**50, 4]
    rows = np.array([murmur(key, 5) % 11 for key in ids])
    y = layer(lucid.tensor(ids, device=device))
    y.sum().backward()
    assert_allclose(y.numpy(), layer.weight.numpy()[rows].sum(1), atol=1e-6)
    assert_array_equal(layer.weight.grad.numpy()[:, 0], np.bincount(rows.ravel(), minlength=11))


def test_maxout_layer(device, rng):
    layer, x = nn.Maxout(4, 2, pieces=3, device=device), rng.standard_normal((5, 4), np.float32)
    pieces = np.einsum("ni,opi->nop", x, layer.weight.numpy()) + layer.bias.numpy()
    assert_allclose(layer(lucid.tensor(x, device=device)).numpy(), pieces.max(-1), atol=1e-6)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda x: F.segment_sum(x, [3, -1, 2]), r"segment_sum: .*lengths\[1\] is -1"),
        (lambda x: F.segment_sum(x, [2**62] * 4 + [4]), r"segment_sum: .*lengths\[0\]"),
        (lambda x: F.segment_mean(x, [1, 2]), "segment_mean: lengths add up to 3, but input has 4"),
        (lambda x: F.segment_max(x, [4, 0]), "segment_max: sequence 1 is empty"),
        (lambda x: F.segment_sum(x, [1.5, 2.5]), "segment_sum: lengths must be a vector of int"),
        (lambda x: F.seq2col(x, -1), "seq2col: .*window"),
        (lambda x: F.pad_ragged(x, [4], 0), "pad_ragged: round_to"),
        (lambda x: F.unpad_ragged(x, [1, 1, 1, 3]), r"unpad_ragged: .*lengths\[3\] is 3"),
        (lambda x: F.unpad_ragged(x, [1]), "unpad_ragged: got 1 lengths for 4"),
        (lambda x: F.maxout(x[:, :0]), "maxout: input"),
        (lambda x: F.hash_ids(x, 0), "hash_ids: ids must have an integer"),
        (lambda x: F.hash_ids(x.long(), -1), "hash_ids: seed"),
    ],
)
def test_bad_arguments(call, message, device):
    with pytest.raises((RuntimeError, TypeError, ValueError), match=message):
        call(lucid.ones(4, 2, device=device))
