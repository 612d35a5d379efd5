"""What a write costs, and what it leaves to other threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from checking import added_bytes, python_calls

import lucid
from lucid import nn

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


INDEXED = {
    "accumulate": lambda t, rows, v: t.index_put_((rows,), v, accumulate=True),
    "put_": lambda t, rows, v: t.put_(rows, v[:, 0]),
    "transposed put_": lambda t, rows, v: t.T.put_(rows, v[:, 0]),
    "index_add_": lambda t, rows, v: t.index_add_(0, rows, v),
    **{
        f"{how} {own}": lambda t, rows, v, how=how, own=own: t.index_reduce_(
            0, rows, v, how, include_self=own
        )
        for how in ("mean", "prod", "amin")
        for own in (False, True)
    },
}


@pytest.mark.parametrize("dtype", [lucid.float32, lucid.bfloat16], ids=str)
@pytest.mark.parametrize("name", [*INDEXED, *WRITES])
def test_a_sparse_write_agrees_with_the_tracked_one_and_makes_no_copy(name, dtype, rng):
    write, rows = (INDEXED | WRITES)[name], lucid.tensor([7, 90_000, 7, 3])
    table, values = (
        lucid.randint(1, 4, (100_000, 8)).to(dtype),
        lucid.randint(1, 5, (4, 8)).to(dtype),
    )
    wanted = table.clone().requires_grad_().clone()
    write(wanted, rows, values)
    assert added_bytes(lambda: write(table, rows, values)) < table.nbytes / 20
    assert lucid.equal(table, wanted)


EACH = {
    "add_": lambda x, y: x.add_(y, alpha=0.5),
    "broadcast sub_": lambda x, y: x.sub_(y[0, 0]),
    "own mul_": lambda x, y: x.mul_(x),
    "div_": lambda x, y: x.div_(3),
    "addcmul_": lambda x, y: x.addcmul_(y, y, value=2),
    "lerp_": lambda x, y: x.lerp_(y, 0.25),
    "clamp_": lambda x, y: x.clamp_(max=y[0]),
    "exp_": lambda x, y: x.exp_(),
    "relu_": lambda x, y: x.relu_(),
    "silu": lambda x, y: nn.functional.silu(x, inplace=True),
    "zero_": lambda x, y: x.zero_(),
    "copy_": lambda x, y: x.copy_(y),
    "normal_": lambda x, y: x.normal_(1, 2),
    "uniform_": lambda x, y: x.uniform_(-1, 1),
    "bernoulli_": lambda x, y: x.bernoulli_(0.3),
    "random_": lambda x, y: x.random_(9),
    "exponential_": lambda x, y: x.exponential_(),
}


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("name", EACH)
def test_a_large_write_agrees_with_the_tracked_one_and_makes_no_copy(name, transposed, rng):
    x, y = lucid.randn(3, 1201, 1001), lucid.randn(3, 1201, 1001)
    x = x.permute(2, 0, 1).contiguous().permute(1, 2, 0) if transposed else x
    wanted = x.clone().requires_grad_().clone()
    with lucid.random.fork_rng():
        EACH[name](wanted, y)
    assert added_bytes(lambda: EACH[name](x, y)) < x.nbytes / 10
    assert lucid.equal(x, wanted)


def test_a_large_write_reads_an_overlapping_operand_first():
    x = lucid.ones(600_000)
    x[1:] += x[:-1]
    x[1:].addcmul_(x[:-1], x[:-1])
    assert x[:4].tolist() == [1, 3, 6, 6] and x[2:].eq(6).all()


@pytest.mark.parametrize("tracked", [False, True])
def test_a_long_chain_of_views_keeps_its_place(tracked, device, rng):
    moves = [
        lambda x: x.T,
        lambda x: x[::-1],
        lambda x: x[None][0],
        lambda x: x[1:] if x.shape[0] > 3 else x,
    ]
    w = lucid.tensor(np.arange(480.0).reshape(20, 24), dtype=lucid.float32, device=device)
    base, scales = w.requires_grad_(tracked) * 1, np.ones((20, 24))
    ours, theirs = base, scales
    for step in range(90):
        move = moves[rng.integers(len(moves))]
        ours, theirs = move(ours), move(theirs)
        if step % 7 == 0:
            ours *= 2
            theirs *= 2
    assert ours.stride() == tuple(stride // 8 for stride in theirs.strides)
    assert base.tolist() == (scales * w.detach().numpy()).tolist()
    if tracked:
        assert lucid.autograd.grad(base, w).tolist() == scales.tolist()


def test_a_tracked_chain_of_views_does_not_slow_writes():
    def run(steps):
        h = lucid.zeros(1, 8, requires_grad=True) * 1
        for _ in range(steps):
            h = h.squeeze(0).unsqueeze(0)
            h.mul_(0.9)
        h.sum().backward()

    assert python_calls(lambda: run(400)) < 4.5 * python_calls(lambda: run(100))


def test_masked_writes_from_several_threads_all_arrive():
    for _ in range(10):
        x = lucid.zeros(8, 30_000)
        with ThreadPoolExecutor(4) as pool:
            masks = [(lucid.arange(8) == row)[:, None] for row in range(8)]
            list(pool.map(x.masked_fill_, masks, [1.0] * 8))
        assert x.all()
