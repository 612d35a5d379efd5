import collections

import numpy as np
import pytest

import lucid
from lucid import data


def test_tensor_dataset_batches_equal_collated_samples(device):
    x = lucid.arange(30.0, device=device).reshape(3, 10).T
    dataset = data.TensorDataset(x, np.arange(10))
    nested = data.Subset(data.Subset(dataset, lucid.arange(9, -1, -1)), [1, 3, 5, 0])
    for source, labels in [(dataset, [0, 1, 2]), (nested, [8, 6, 4])]:
        rows, got = next(iter(data.DataLoader(source, batch_size=3)))
        assert got.tolist() == labels and rows.device == device
        assert rows.tolist() == [[i, i + 10, i + 20] for i in labels]


def test_gradients_flow_through_a_batch():
    x = lucid.ones(4, requires_grad=True)
    (batch,) = next(iter(data.DataLoader(data.TensorDataset(x), batch_size=3, sampler=[0, 0, 2])))
    batch.sum().backward()
    assert x.grad.tolist() == [2, 0, 1, 0]


def test_a_batch_is_a_copy():
    for source in (np.zeros((2, 2)), lucid.zeros(2, 2)):
        next(iter(data.DataLoader(source, batch_size=2))).add_(1)
        assert source.sum() == 0


def test_an_array_backed_set_is_indexed_once_a_batch(monkeypatch):
    monkeypatch.setattr(data.TensorDataset, "__getitem__", None)
    part, _ = data.random_split(data.TensorDataset(lucid.arange(8)), [6, 2])
    assert [len(batch[0]) for batch in data.DataLoader(part, batch_size=4)] == [4, 2]


@pytest.mark.parametrize("base", [data.TensorDataset, data.Subset])
def test_a_shortcut_never_bypasses_an_overriding_getitem(base):
    class Constant(base):
        def __getitem__(self, index):
            return 7

    dataset = Constant(lucid.zeros(2), np.arange(2))
    assert next(iter(data.DataLoader(dataset, batch_size=2))).tolist() == [7, 7]


def test_getitems_and_collate_fn_get_a_list_of_samples():
    class Squares(list):
        def __getitems__(self, indices):
            return [index**2 for index in indices]

    assert list(data.DataLoader(Squares(range(4)), 4, collate_fn=tuple)) == [(0, 1, 4, 9)]
    assert list(data.DataLoader(data.TensorDataset(lucid.ones(3)), 2, collate_fn=len)) == [2, 1]


def test_combinations():
    joined = data.ConcatDataset([range(2), [], range(10, 13)])
    assert list(joined) == [0, 1, 10, 11, 12] and joined[-5] == 0
    assert len(joined + joined) == 10
    assert data.StackDataset(a="xy", b=[1, 2])[1] == {"a": "y", "b": 2}
    assert data.StackDataset("xy", [1, 2])[0] == ("x", 1)
    assert list(data.ChainDataset([range(2), "a"])) == [0, 1, "a"]


@pytest.mark.parametrize(
    "lengths, expected", [([3, 8], [3, 8]), ([0.3, 0.3, 0.4], [4, 3, 4]), ([1.0, 0.0], [11, 0])]
)
def test_random_split_is_a_seeded_partition(lengths, expected):
    def split():
        return data.random_split(range(11), lengths, lucid.Generator().manual_seed(1))

    assert [len(part) for part in split()] == expected
    assert sorted(i for part in split() for i in part) == list(range(11))
    assert split()[0].indices == split()[0].indices != sorted(split()[0].indices)


def test_collation():
    Pair = collections.namedtuple("Pair", "left right")
    samples = [
        {
            "x": np.full(2, i, np.float16),
            "p": Pair(i, i / 2),
            "s": str(i),
            "t": (lucid.ones(1), True),
        }
        for i in range(3)
    ]
    batch = data.default_collate(samples)
    assert (batch["x"].dtype, batch["x"].shape) == (lucid.float16, (3, 2))
    assert (batch["p"].left.dtype, batch["p"].right.dtype) == (lucid.int64, lucid.float64)
    assert batch["s"] == ["0", "1", "2"] and batch["t"][0].shape == (3, 1)
    assert batch["t"][1].dtype == lucid.bool
    assert data.default_collate([1, 2.5]).tolist() == [1, 2.5]
    assert samples[0]["s"] == "0"
    converted = data.default_convert(samples[1])
    assert converted["x"].tolist() == [1, 1] and converted["p"] == Pair(1, 0.5)


BAD = [
    (lambda: data.TensorDataset(lucid.ones(2), lucid.ones(3)), r"\(2,\), \(3,\)"),
    (lambda: data.StackDataset([1], [1, 2]), r"\[1, 2\]"),
    (lambda: data.random_split(range(5), [2, 2]), "add up to 5"),
    (lambda: data.random_split(range(5), [1.5, -0.5]), "add up to 5"),
    (lambda: data.default_collate([(np.ones(2),), (np.ones(3),)]), r"sample\[0\] has shape \(2,\)"),
    (lambda: data.default_collate([[1], [1, 2]]), "length 1"),
    (lambda: data.default_collate([{"a": 1}, {"a": 1, "b": 2}]), "keys"),
    (lambda: data.default_collate([{"a": None}]), r"sample\['a'\] is a NoneType"),
    (lambda: data.default_collate([1, None]), "must hold numbers"),
]


@pytest.mark.parametrize("call, message", BAD)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError, RuntimeError), match=message):
        call()


def test_collated_tensors_are_promoted_and_keep_their_history(device):
    x = lucid.ones(2, device=device, requires_grad=True)
    data.default_collate([x.detach(), 3 * x]).sum().backward()
    assert x.grad.tolist() == [3, 3]
    mixed = data.default_collate([x.detach().long(), x.detach() / 2])
    assert (mixed.dtype, mixed.device, mixed.tolist()) == (x.dtype, device, [[1, 1], [0.5, 0.5]])


@pytest.mark.parametrize("dtype", [lucid.bool, lucid.bfloat16, lucid.complex64])
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_collated_tensors_keep_their_dtype(dtype, shape, rng):
    rows = lucid.tensor(rng.integers(2, size=(3, *shape))).to(dtype)
    batch = data.default_collate([row.t() for row in rows])
    assert batch.dtype == dtype and batch.is_contiguous()
    assert batch.tolist() == [row.numpy().T.tolist() for row in rows]
