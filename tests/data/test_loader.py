import io
import itertools
import random

import numpy as np
import pytest
from data.support import Calling, Stream, draws, listed

import lucid
from lucid.data import DataLoader, DistributedSampler, Sampler


@pytest.mark.parametrize("num_workers", [0, 2])
@pytest.mark.parametrize(
    "options, expected",
    [
        ({"batch_size": 2}, [[0, 1], [2, 3], [4]]),
        ({"batch_size": 2, "drop_last": True}, [[0, 1], [2, 3]]),
        ({"batch_size": 9, "drop_last": True}, []),
        ({"batch_size": None}, [0, 1, 2, 3, 4]),
        ({"batch_size": 2, "sampler": [4, 4, 1]}, [[4, 4], [1]]),
        ({"batch_sampler": [[3], [0, 2]]}, [[3], [0, 2]]),
    ],
)
def test_batches(options, expected, num_workers):
    loader = DataLoader(np.arange(5), num_workers=num_workers, **options)
    assert listed(loader) == expected and len(loader) == len(expected)


@pytest.mark.parametrize(
    "options, expected",
    [
        ({"batch_size": 5}, [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9], [10, 11]]),
        ({"batch_size": 7, "drop_last": True}, [[0, 1, 2, 3, 4, 5, 6]]),
        (
            {"batch_size": 2, "num_workers": 2},
            [[0, 1], [100, 101], [2], [102, 103], [104, 105], [106, 107], [108]],
        ),
    ],
)
def test_streams(options, expected):
    assert [batch.long().tolist() for batch in DataLoader(Stream(), **options)] == expected


def test_an_endless_sampler():
    loader = DataLoader(range(3), batch_size=2, sampler=itertools.cycle(range(3)))
    assert listed(itertools.islice(loader, 2)) == [[0, 1], [2, 0]]


@pytest.mark.parametrize(
    "options, message",
    [
        ({"batch_size": 0}, "batch_size"),
        ({"num_workers": -1}, "num_workers"),
        ({"shuffle": True, "sampler": [0]}, "shuffle cannot be used with sampler"),
        ({"batch_size": 2, "batch_sampler": [[0]]}, "batch_size cannot"),
        ({"batch_size": None, "drop_last": True}, "drop_last"),
        ({"persistent_workers": True}, "num_workers=0"),
        ({"num_workers": 1, "prefetch_factor": 0}, "prefetch_factor"),
        ({"dataset": Stream(), "shuffle": True}, "IterableDataset"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        DataLoader(**{"dataset": [1]} | options)


def test_an_option_that_would_be_ignored_cannot_be_set_later():
    with pytest.raises(ValueError, match="batch_size cannot be changed"):
        DataLoader([1]).batch_size = 2


class PythonShuffle(Sampler):
    def __iter__(self):
        return iter(random.sample(range(12), 12))


def through_a_file(state):
    file = io.BytesIO()
    lucid.save(state, file)
    return lucid.load(io.BytesIO(file.getvalue()))


def seed_everything(seed):
    lucid.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed)


RESUMABLE = {
    "shuffled": lambda: DataLoader(Calling(draws), 3, shuffle=True),
    "own generator": lambda: DataLoader(range(12), 3, shuffle=True, generator=lucid.Generator()),
    "own sampler": lambda: DataLoader(range(12), 3, sampler=PythonShuffle()),
    "workers": lambda: DataLoader(Calling(draws), 3, shuffle=True, num_workers=2),
    "persistent": lambda: DataLoader(Calling(draws), 3, num_workers=2, persistent_workers=True),
    "stream": lambda: DataLoader(Stream(), 3),
    "stream in workers": lambda: DataLoader(Stream(), 3, num_workers=2),
}


@pytest.mark.parametrize("case", RESUMABLE)
@pytest.mark.parametrize("seen", [0, 1, 3, 4])
def test_resuming_gives_the_rest_of_the_epoch_and_the_same_next_one(case, seen):
    def run(batches):
        return [(batch.tolist(), lucid.rand(()).item()) for batch in batches]  # as dropout draws

    seed_everything(1)
    loader = RESUMABLE[case]()
    run(loader)
    epoch = iter(loader)
    run(itertools.islice(epoch, seen))
    state = [loader.state_dict(), lucid.get_rng_state(), random.getstate(), np.random.get_state()]
    state = through_a_file(state)
    expected = [run(epoch), run(loader)]

    seed_everything(2)
    loader = RESUMABLE[case]()
    loader.load_state_dict(state[0])
    loader.load_state_dict(through_a_file(loader.state_dict()))
    lucid.set_rng_state(state[1])
    random.setstate(state[2])
    np.random.set_state(state[3])
    assert [run(loader), run(loader)] == expected
    assert [len(batches) for batches in expected] == [4 - seen, 4]


def test_a_state_between_epochs_starts_the_next():
    loader, other = RESUMABLE["own generator"](), RESUMABLE["own generator"]()
    first = listed(loader)
    other.load_state_dict(loader.state_dict())
    assert listed(other) == listed(loader) != first


def test_resuming_does_not_fetch_what_it_skips():
    fetched = []
    loader = DataLoader(Calling(lambda index: fetched.append(index) or index), 5)
    next(iter(loader))
    loader.load_state_dict(loader.state_dict())
    list(loader)
    assert fetched == list(range(12))


def test_a_position_that_no_longer_fits_is_refused():
    sampler = DistributedSampler(range(12), 1, 0)
    loader = DataLoader(range(12), 3, sampler=sampler)
    epoch = iter(loader)
    next(epoch)
    state = loader.state_dict()
    with pytest.raises(ValueError, match="was 12 and is 9; batch_size was 3 and is 4"):
        DataLoader(range(9), 4).load_state_dict(state)
    with pytest.raises(ValueError, match="not a loader's"):
        loader.load_state_dict({})
    loader.load_state_dict(state)
    sampler.set_epoch(1)
    with pytest.raises(RuntimeError, match="set_epoch"):
        iter(loader)
    sampler.set_epoch(0)
    assert listed(loader) == listed(epoch)
