import numpy as np
import pytest
from numpy.testing import assert_allclose

import lucid
from lucid import data

RANDOM = [
    lambda g: data.RandomSampler(range(20), generator=g),
    lambda g: data.RandomSampler(range(20), replacement=True, num_samples=5000, generator=g),
    lambda g: data.SubsetRandomSampler(lucid.arange(20), generator=g),
    lambda g: data.WeightedRandomSampler([1] * 20, 20, replacement=False, generator=g),
]


@pytest.mark.parametrize("make", RANDOM)
def test_a_random_sampler_follows_its_generator(make):
    sampler = make(lucid.Generator().manual_seed(4))
    first, second = list(sampler), list(sampler)
    assert first != second and len(first) == len(sampler) and set(first) == set(range(20))
    lucid.manual_seed(4)
    assert list(make(None)) == first


def test_oversampling_without_replacement_goes_round_again():
    drawn = list(data.RandomSampler(range(4), num_samples=10))
    assert sorted(drawn[:4]) == sorted(drawn[4:8]) == [0, 1, 2, 3] and len(drawn) == 10


def test_weights_set_the_frequencies():
    lucid.manual_seed(0)
    drawn = list(data.WeightedRandomSampler(lucid.tensor([1.0, 0.0, 3.0]), 20_000))
    assert_allclose(np.bincount(drawn) / 20_000, [0.25, 0, 0.75], atol=0.01)


@pytest.mark.parametrize("size, drop_last, each", [(10, False, 4), (10, True, 3), (1, False, 1)])
def test_ranks_share_out_one_order(size, drop_last, each):
    ranks = [
        data.DistributedSampler(range(size), 3, rank, drop_last=drop_last) for rank in range(3)
    ]
    assert [len(list(rank)) for rank in ranks] == [len(ranks[0])] * 3 == [each] * 3
    assert len({index for rank in ranks for index in rank}) == min(size, 3 * each)


def test_set_epoch_changes_the_order():
    sampler = data.DistributedSampler(range(30), 2, 0)
    first = list(sampler)
    assert list(sampler) == first
    sampler.set_epoch(1)
    assert list(sampler) != first


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: data.RandomSampler([]), "empty"),
        (lambda: data.RandomSampler([1], num_samples=0), "num_samples"),
        (lambda: data.WeightedRandomSampler([1, -1], 1), "not negative"),
        (lambda: data.WeightedRandomSampler([1, 0], 2, replacement=False), "from 1"),
        (lambda: data.BatchSampler([1], 2.0, False), "batch_size"),
        (lambda: data.DistributedSampler([1], 2, 2), "no rank 2"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
