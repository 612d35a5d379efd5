import multiprocessing
import os
import signal
import socket
import time

import numpy as np
import pytest
from data.support import Calling, draws, listed, process_id

import lucid
from lucid.data import DataLoader, get_worker_info


def forked(function, **options):
    options = {"num_workers": 2, "multiprocessing_context": "fork"} | options
    if options["multiprocessing_context"] not in multiprocessing.get_all_start_methods():
        pytest.skip("needs fork")
    return DataLoader(Calling(function), **options)


@pytest.fixture(autouse=True)
def no_worker_is_left():
    before = set(multiprocessing.active_children())
    yield
    assert set(multiprocessing.active_children()) <= before


@pytest.mark.parametrize("persistent", [False, True])
def test_seeds_differ_by_worker_and_epoch_and_follow_the_seed(persistent):
    def two_epochs():
        lucid.manual_seed(3)
        loader = forked(draws, persistent_workers=persistent)
        return np.array([listed(loader), listed(loader)])[..., 1:]

    drawn = two_epochs()
    assert len(np.unique(drawn)) == drawn.size
    assert (two_epochs() == drawn).all()


def test_worker_info_and_init_fn():
    def init(worker):
        get_worker_info().dataset.function = lambda index: (worker, np.random.rand())
        np.random.seed(worker)

    loader = forked(None, worker_init_fn=init, batch_size=None)
    first = list(loader)
    assert [worker for worker, _ in first] == [0, 1] * 6
    assert list(loader) == first  # the seeding in `init` has its effect
    assert get_worker_info() is None


def test_spawned_workers_give_the_same_batches():
    def epoch(context):
        lucid.manual_seed(0)
        return listed(forked(draws, batch_size=4, multiprocessing_context=context))

    assert epoch("spawn") == epoch("fork")


@pytest.mark.parametrize("persistent, processes", [(False, 4), (True, 2)])
def test_an_abandoned_epoch_leaves_nothing_behind(persistent, processes):
    loader = forked(
        lambda index: [index, process_id(index)], batch_size=None, persistent_workers=persistent
    )
    abandoned = iter(loader)
    seen = [next(abandoned), next(abandoned)]
    whole = list(loader)
    assert [index for index, _ in whole] == list(range(12))
    assert len({process for _, process in seen + whole}) == processes
    if persistent:
        with pytest.raises(RuntimeError, match="newer iterator"):
            next(abandoned)


def test_batches_larger_than_a_pipe():
    loader = forked(lambda index: np.full(300_000, index, np.float32), batch_size=2)
    assert [batch.add_(1)[:, -1].tolist() for batch in loader][-1] == [11, 12]


class Awkward(Exception):
    def __init__(self, a, b):
        super().__init__(f"{a} and {b}")


@pytest.mark.parametrize(
    "error, kind, message",
    [
        (KeyError("lost"), KeyError, "lost"),
        (Awkward(1, 2), RuntimeError, "Awkward: 1 and 2"),
        (ValueError(lambda: 0), RuntimeError, "ValueError"),
        (StopIteration(), RuntimeError, "StopIteration"),
    ],
)
def test_an_exception_arrives_in_turn_with_its_traceback(error, kind, message):
    def sample(index):
        if index == 1:
            raise error
        return index

    epoch = iter(forked(sample))
    assert next(epoch).item() == 0
    with pytest.raises(kind, match=rf"(?s){message}.*worker 1.*in sample"):
        next(epoch)
    assert listed(epoch) == [[index] for index in range(2, 12)]


def die(index):
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize(
    "function, options, message",
    [
        (die, {}, "killed by signal 9"),
        (lambda index: os._exit(3), {}, "exited with code 3"),
        (lambda index: die(index) if index else time.sleep(600), {}, "worker 1 .* killed"),
        (lambda index: time.sleep(600), {"timeout": 0.1}, "timed out after 0.1 s"),
    ],
)
def test_a_dead_or_stuck_worker_raises(function, options, message):
    with pytest.raises(RuntimeError, match=message):
        list(forked(function, **options))


def test_a_failing_init_fn_raises_for_every_batch():
    epoch = iter(forked(draws, num_workers=1, worker_init_fn=lambda worker: 1 / 0))
    for _ in range(12):
        with pytest.raises(ZeroDivisionError):
            next(epoch)
    assert list(epoch) == []


def test_a_forked_worker_refuses_the_gpu_instead_of_hanging():
    values = lucid.arange(12.0, device="gpu")
    assert values.sum().item() == 66
    epoch = iter(forked(lambda index: (values[index] + 1).item(), timeout=20))
    for _ in range(12):
        with pytest.raises(RuntimeError, match="fork"):
            next(epoch)
    assert list(epoch) == []


def large(index):
    values = lucid.arange(2**17 + 3) % 100 + index
    grid = values[: 2**17].reshape(2, -1)
    return {
        "odd": values.to(lucid.bfloat16),
        "strided": grid.float().T,
        "array": np.asfortranarray(grid.numpy()),
        "tracked": values.float().requires_grad_(),
        "small": values[:3],
    }


def forbidden(name):
    raise PermissionError(name)


@pytest.mark.parametrize("way", ["shared", "forbidden", "missing"])
def test_large_batches_arrive_whole_and_may_be_kept_and_written(way, monkeypatch):
    if way == "forbidden":
        monkeypatch.setattr(os, "memfd_create", forbidden, raising=False)
    elif way == "missing":
        monkeypatch.delattr(os, "memfd_create", raising=False)
    monkeypatch.setattr("lucid.data._transport._MOST_MAPPINGS", 2)
    loader = forked(large, batch_size=None, collate_fn=lambda x: x, sampler=range(5))
    socket.setdefaulttimeout(30)  # which must not leave the pipes non-blocking
    try:
        batches = list(loader)
    finally:
        socket.setdefaulttimeout(None)
    assert len(batches) == 5
    for index, batch in enumerate(batches):
        batch["odd"] += 1
        batch["array"] += 1
        for name, sent in large(index).items():
            assert type(batch[name]) is type(sent) and batch[name].dtype == sent.dtype
            assert (batch[name] == sent + (name in ("odd", "array"))).all()
        assert batch["tracked"].requires_grad


@pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="batches go through the pipe")
def test_large_batches_leave_no_files_open():
    loader = forked(lambda index: lucid.ones(2**17), persistent_workers=True)
    assert sum(batch.sum().item() for batch in loader) == 12 * 2**17
    before = len(os.listdir("/proc/self/fd"))
    next(iter(loader))  # the next epoch drops what this one left
    assert sum(batch.sum().item() for batch in loader) == 12 * 2**17
    assert len(os.listdir("/proc/self/fd")) <= before
