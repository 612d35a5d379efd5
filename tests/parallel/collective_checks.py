"""Checks of the collectives, for any number of ranks. NumPy gives the expected values."""

import os
from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lucid
from lucid import distributed as dist
from lucid.distributed import ReduceOp

WIDE = [lucid.float64, lucid.complex128]
NARROW = [
    lucid.bool, lucid.uint8, lucid.uint16, lucid.uint32, lucid.uint64, lucid.int8, lucid.int16,
    lucid.int32, lucid.int64, lucid.float16, lucid.bfloat16, lucid.float32, lucid.complex64,
]  # fmt: skip
KINDS = [(dtype, "cpu") for dtype in NARROW + WIDE] + [(dtype, "gpu") for dtype in NARROW]
RULES = {
    ReduceOp.SUM: np.add, ReduceOp.PRODUCT: np.multiply, ReduceOp.MIN: np.minimum,
    ReduceOp.MAX: np.maximum, ReduceOp.BAND: np.bitwise_and, ReduceOp.BOR: np.bitwise_or,
    ReduceOp.BXOR: np.bitwise_xor,
}  # fmt: skip


def values(rank, dtype, shape=(2, 3)):
    """Small whole numbers. The negative ones wrap around to set an unsigned type's top bit."""
    real, imaginary = np.random.default_rng(rank).integers(-2, 3, (2, *shape))
    return np.asarray(real + 1j * imaginary if dtype.is_complex else real).astype(dtype.numpy)


def same(tensor, expected):
    assert tensor.dtype.numpy == expected.dtype and tensor.shape == expected.shape
    assert_array_equal(tensor.numpy().astype(complex), expected.astype(complex))
    assert tensor.dtype.numpy.kind not in "iu" or tensor.tolist() == expected.tolist()


def rules_for(dtype):
    count = 2 if dtype.is_complex else 4 if dtype.is_floating_point else 7
    return list(RULES.items())[:count]


def check_all_reduce_has_every_operation_dtype_and_device(rank, size):
    for dtype, device in KINDS:
        for op, rule in rules_for(dtype):
            x = lucid.tensor(values(rank, dtype), device=device)
            dist.all_reduce(x, op)
            same(x, reduce(rule, [values(r, dtype) for r in range(size)]))
            assert x.device == device


def check_moving_data_has_every_dtype_and_device(rank, size):
    for dtype, device in KINDS:
        everyone = [values(r, dtype) for r in range(size)]
        x = lucid.tensor(everyone[rank], device=device)
        gathered = [lucid.empty_like(x) for _ in range(size)]
        dist.all_gather(gathered, x)
        for got, expected in zip(gathered, everyone, strict=True):
            same(got, expected)
        dist.reduce_scatter(x, gathered)
        same(x, reduce(np.add, [everyone[rank]] * size))
        dist.broadcast(x, size - 1)
        same(x, reduce(np.add, [everyone[-1]] * size))


def check_layout_in_memory_does_not_matter(rank, size):
    expected = np.arange(6.0).reshape(2, 3)
    base = lucid.zeros(3, 4, dtype=lucid.float64)
    x = base.T[::2] if rank % 2 else lucid.zeros(2, 3, dtype=lucid.float64)
    dist.all_reduce(x.copy_(lucid.tensor(expected)))
    same(x, expected * size)
    assert base.sum().item() == (expected.sum() * size if rank % 2 else 0)


def check_scalars_and_empty_tensors(rank, size):
    for shape in [(), (0, 2)]:
        x, joint = lucid.full(shape, rank + 1.0), lucid.empty((size, *shape))
        dist.all_gather_into_tensor(joint, x)
        same(joint, np.stack([np.full(shape, r + 1, "f") for r in range(size)]))
        dist.all_reduce(x, ReduceOp.AVG)
        dist.broadcast(x, 0)
        same(x, np.full(shape, (size + 1) / 2, "f"))
        dist.reduce_scatter_tensor(x, joint)
        same(x, np.full(shape, (rank + 1) * size, "f"))


def check_extremes_keep_a_nan_from_any_rank(rank, size):
    for op, last in ((ReduceOp.MAX, size - 1), (ReduceOp.MIN, 0)):
        x = lucid.full((size + 1,), float(rank))
        x[rank] = np.nan
        dist.all_reduce(x, op)
        assert_array_equal(x.numpy(), [np.nan] * size + [last])


def check_a_float16_average_does_not_overflow(rank, size):
    x = lucid.tensor([60000.0], dtype=lucid.float16)
    dist.all_reduce(x, ReduceOp.AVG)
    assert x.item() == 60000


def check_parts_of_different_sizes(rank, size):
    parts = [lucid.empty(r) for r in range(size)]
    dist.all_gather(parts, lucid.full((rank,), float(rank)))
    assert [part.tolist() for part in parts] == [[r] * r for r in range(size)]
    own = lucid.empty(rank)
    dist.reduce_scatter(own, [part + rank for part in parts], ReduceOp.MAX)
    assert own.tolist() == [rank + size - 1] * rank


def check_calls_with_a_root(rank, size):
    root, x = size - 1, lucid.tensor([rank + 1, 0])
    parts = [lucid.empty_like(x) for _ in range(size)] if rank == root else None
    dist.gather(x, parts, dst=root)
    dist.scatter(x, parts and parts[::-1], src=root)
    assert x.tolist() == [size - rank, 0]
    dist.reduce(x, root)
    assert x.tolist() == [size * (size + 1) // 2 if rank == root else size - rank, 0]


def check_objects(rank, size):
    found = [None] * size
    dist.all_gather_object(found, {"name": "x" * rank})
    assert found == [{"name": "x" * r} for r in range(size)]
    items = [rank, lucid.tensor([rank])]
    dist.broadcast_object_list(items, src=size - 1)
    assert items[0] == items[1].item() == size - 1


def check_asynchronous_calls_end_in_any_order(rank, size):
    large, small = lucid.ones(300_000), lucid.tensor([rank])
    first = dist.all_reduce(large, async_op=True)
    second = dist.broadcast(small, size - 1, async_op=True)
    assert second.wait() and first.is_completed() and first.wait()
    assert (large == size).all() and small.item() == size - 1


def check_groups(rank, size):
    members = sorted({0, size - 1})
    ends, x = dist.new_group(members), lucid.tensor([rank + 1])
    if rank in members:
        assert (dist.get_rank(ends), dist.get_world_size(ends)) == (min(rank, 1), len(members))
        dist.all_reduce(x, group=ends)
        assert x.item() == sum(members) + len(members)
        dist.broadcast(x.fill_(rank), size - 1, ends)
        assert x.item() == size - 1
        dist.destroy_process_group(ends)
        with pytest.raises(dist.DistError, match="destroyed"):
            dist.barrier(ends)
    else:
        assert dist.get_rank(ends) == -1
        with pytest.raises(ValueError, match="not in the group"):
            dist.all_reduce(x, group=ends)
    dist.barrier(dist.group.WORLD)


def check_backward_passes_a_sum_and_nothing_else(rank, size):
    w = lucid.tensor([1.0, 2.0], requires_grad=True)
    total, mean = (w * w).sum(), (w * w).sum()
    earlier = 3 * mean
    dist.all_reduce(total)
    dist.all_reduce(mean, ReduceOp.AVG)
    assert (total.item(), mean.item()) == (5 * size, 5)
    assert lucid.autograd.grad(total + earlier, w, retain_graph=True).tolist() == [8, 16]
    with pytest.raises(lucid.BackwardError, match="all_reduce overwrote"):
        mean.backward()


def check_calls_that_differ_are_refused_on_every_rank(rank, size):
    if size > 1:
        x = lucid.ones(2 + (rank == 1))
        with pytest.raises(dist.DistError, match=r"rank 1: all_reduce\(float32\[3\], op=SUM\)"):
            dist.all_reduce(x)
        with pytest.raises(dist.DistError, match=r"rank 0: barrier\(\)"):
            dist.broadcast(x[:2], 0) if rank else dist.barrier()
        assert (x == 1).all()
    dist.barrier()


def check_the_environment_has_torchruns_variables(rank, size):
    names = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE")
    assert [int(os.environ[name]) for name in names] == [rank, rank, size, size]
