"""What a write costs, and what it leaves to other threads."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from checking import added_bytes, python_calls

import lucid

WRITES = {
    "index_put_": lambda t, rows, v: t.index_put_((rows,), v),
    "index_fill_": lambda t, rows, v: t.index_fill_(0, rows, 1.0),
    "scatter_": lambda t, rows, v: t.scatter_(0, rows[:, None].expand_as(v), v),
    "scatter_reduce_": lambda t, rows, v: t.scatter_reduce_(
        0, rows[:, None].expand_as(v), v, "amax"
    ),
}


@pytest.mark.parametrize("name", WRITES)
def test_threads_that_write_different_rows_lose_nothing(name):
    ones = lucid.ones(1, 200_000)
    for _ in range(20):
        table = lucid.zeros(8, 200_000)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda i, t=table: WRITES[name](t, lucid.tensor([i]), ones), range(8)))
        assert table.amin(1).tolist() == [1] * 8


@pytest.mark.parametrize("name", WRITES)
def test_a_small_write_costs_what_it_writes(name):
    table, rows, values = lucid.zeros(100_000, 64), lucid.arange(32), lucid.ones(32, 64)
    assert added_bytes(lambda: WRITES[name](table, rows, values)) < table.nbytes / 20


def test_untracked_arithmetic_in_place_makes_no_copy():
    x = lucid.ones(4_000_000)
    assert added_bytes(lambda: x.sub_(0.5).div_(2)) < x.nbytes / 10


def test_a_chain_of_views_does_not_slow_writes():
    def run(steps):
        h = lucid.zeros(1, 8)
        for _ in range(steps):
            h = h.squeeze(0).unsqueeze(0)
            h.mul_(0.9)

    assert python_calls(lambda: run(800)) < 10 * python_calls(lambda: run(100))
