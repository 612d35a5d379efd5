"""Checks of training, for any number of ranks, against one process on the combined batch."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lucid
from lucid import distributed as dist
from lucid import nn
from lucid._native.cores import default_thread_count
from lucid.data import DistributedSampler
from lucid.nn import functional as F
from lucid.nn.parallel import DistributedDataParallel


class Tied(nn.Module):
    """Has a tied weight, a layer for each rank that only it uses, and a layer that none does."""

    def __init__(self, size):
        super().__init__()
        self.embed, self.norm = nn.Embedding(7, 8), nn.LayerNorm(8)
        self.experts = nn.ModuleList(nn.Linear(8, 8) for _ in range(size))
        self.idle, self.head = nn.Linear(8, 8), nn.Linear(8, 7)
        self.head.weight = self.embed.weight

    def forward(self, tokens, expert):
        return self.head(self.norm(self.experts[expert](self.embed(tokens)).tanh()))


def pair(make, rank, **options):
    """Return a wrapped model that each rank starts differently, and rank 0's start."""
    lucid.manual_seed(0)
    alone = make()
    lucid.manual_seed(rank)
    return DistributedDataParallel(make(), **options), alone


def identical_on_all_ranks(tensors):
    found = [None] * dist.get_world_size()
    dist.all_gather_object(found, [t.numpy().tobytes() for t in tensors])
    return all(other == found[0] for other in found)


def assert_alike(model, alone, read=lambda parameter: parameter, tolerance=1e-5):
    ours, theirs = ([read(p) for p in m.parameters()] for m in (model, alone))
    assert identical_on_all_ranks(t for t in ours if t is not None)
    for got, expected in zip(ours, theirs, strict=True):
        assert (got is None) == (expected is None)
        if got is not None:
            assert_allclose(got.float().numpy(), expected.float().numpy(), rtol=0, atol=tolerance)


def assert_gradients_alike(model, alone, tolerance=1e-5):
    assert_alike(model, alone, lambda parameter: parameter.grad, tolerance)


def batches(size, *shape, seed=0):
    return lucid.tensor(np.random.default_rng(seed).normal(size=(size, *shape)).astype("f"))


def layers():
    return nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2))


def check_twenty_steps_match_one_process(rank, size):
    def make():
        convolution = nn.Sequential(nn.Conv2d(2, 4, 3), nn.GroupNorm(2, 4), nn.GELU())
        return nn.Sequential(convolution, nn.Flatten(), nn.Linear(36, 3))

    model, alone = pair(make, rank, bucket_cap_mb=1e-4)
    optimizers = [lucid.optim.SGD(m.parameters(), 0.05, momentum=0.9) for m in (model, alone)]
    for step in range(20):
        x, y = batches(size, 4, 2, 5, 5, seed=step), batches(size, 4, 3, seed=99 + step)
        F.mse_loss(model(x[rank]), y[rank]).backward()
        F.mse_loss(alone(x.flatten(0, 1)), y.flatten(0, 1)).backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad(set_to_none=step % 2 == 0)
    assert_alike(model, alone)


def check_tied_and_unused_parameters(rank, size):
    for device in ("cpu", "gpu"):
        model, alone = pair(lambda d=device: Tied(size).to(d), rank, bucket_cap_mb=0)
        optimizers = [
            lucid.optim.SGD(m.parameters(), 0.1, weight_decay=0.1) for m in (model, alone)
        ]
        for step in range(3):
            tokens = lucid.tensor(np.random.default_rng(step).integers(0, 7, (size, 2, 5)))
            shares = [(x.to(device), y.to(device)) for x, y in tokens]
            F.cross_entropy(model(shares[rank][0], rank), shares[rank][1]).backward()
            for r, (x, y) in enumerate(shares):
                (F.cross_entropy(alone(x, r), y) / size).backward()
            assert model.module.idle.weight.grad is None
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()
        assert_alike(model, alone)


def check_no_sync_adds_up_gradients_locally(rank, size):
    model, alone = pair(layers, rank)
    x = batches(size, 3, 2, 3)
    with model.no_sync():
        model(x[rank, 0]).sum().backward()
    assert identical_on_all_ranks([model.module[0].weight.grad]) == (size == 1)
    for part in (1, 2):
        model(x[rank, part]).sum().backward()
    (alone(x).sum() / size).backward()
    assert_gradients_alike(model, alone)


def check_buckets_leave_while_backward_runs(rank, size):
    model, _ = pair(layers, rank, bucket_cap_mb=0)
    channel, seen = dist.group.WORLD._channel, []
    hidden = model.module[:2](batches(size, 3)[rank])
    hidden.register_hook(lambda grad: seen.append(channel.started))
    before = channel.started
    model.module[2](hidden).sum().backward()
    assert seen == [before + 2] and channel.started == before + 4


def check_buffers_follow_the_first_rank(rank, size):
    x = batches(size, 4, 3)
    for broadcast in (True, False):
        model, alone = pair(lambda: nn.BatchNorm1d(3), rank, broadcast_buffers=broadcast)
        (model(x[rank]) * model(2 * x[rank])).sum().backward()
        own = x[0 if broadcast else rank]
        alone(own), alone(2 * own)
        assert [b.tolist() for b in model.buffers()] == [b.tolist() for b in alone.buffers()]
        if rank == 0:
            model.eval()(x[0])  # which must not wait for the other ranks


def check_mixed_dtypes(rank, size):
    def make():
        dtypes = (lucid.bfloat16, lucid.float64, lucid.float16, lucid.complex64)
        return nn.ParameterList(nn.Parameter(lucid.ones(2, dtype=dtype)) for dtype in dtypes)

    model, _ = pair(make, rank)
    sum((p * (rank + 1)).real.float().sum() for p in model.parameters()).backward()
    for p in model.parameters():
        assert p.grad.dtype == p.dtype
        assert_allclose(p.grad.tolist(), [(size + 1) / 2] * 2, rtol=1e-6)


def check_a_layer_unfrozen_later_is_averaged(rank, size):
    def make():
        model = layers()
        model[0].requires_grad_(False)
        return model

    (model, alone), x = pair(make, rank), batches(size, 2, 3)
    for _ in range(2):
        model(x[rank]).sum().backward()
        (alone(x).sum() / size).backward()
        assert_gradients_alike(model, alone)
        model.requires_grad_(), alone.requires_grad_()


def check_checkpointing_and_a_gradient_penalty(rank, size):
    def loss(module, x):
        x = x.detach().requires_grad_()
        y = lucid.utils.checkpoint.checkpoint(module, x).sum()
        return y + lucid.autograd.grad(y, x, create_graph=True).square().sum()

    (model, alone), x = pair(layers, rank, bucket_cap_mb=0), batches(size, 2, 3)
    loss(model, x[rank]).backward()
    (loss(alone, x) / size).backward()
    assert_gradients_alike(model, alone)


def check_two_wrapped_models_in_one_backward(rank, size):
    (first, first_alone), x = pair(layers, rank), batches(size, 2, 3)
    second, second_alone = pair(lambda: nn.Linear(2, 1), rank)
    second(first(x[rank])).sum().backward()
    (second_alone(first_alone(x)).sum() / size).backward()
    assert_gradients_alike(first, first_alone)
    assert_gradients_alike(second, second_alone)


def check_training_goes_on_after_a_backward_that_raised(rank, size):
    (model, alone), x = pair(layers, rank, bucket_cap_mb=0), batches(size, 2, 3)
    with model.module[0].weight.register_hook(lambda grad: 1 / 0), pytest.raises(ZeroDivisionError):
        model(x[rank]).sum().backward()
    model.zero_grad()
    model(x[rank]).sum().backward()
    (alone(x).sum() / size).backward()
    assert_gradients_alike(model, alone)


def check_a_copy_averages_and_a_dropped_wrapper_does_not(rank, size):
    (model, alone), x = pair(layers, rank), batches(size, 2, 3)
    inner, model = model.module, copy.deepcopy(model)
    if rank == 0:
        inner(x).sum().backward()
    model(x[rank]).sum().backward()
    (alone(x).sum() / size).backward()
    assert_gradients_alike(model, alone)


def check_models_that_differ_are_refused(rank, size):
    def tied():
        model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
        model[1].weight = model[0].weight if odd else model[1].weight
        return model

    odd = rank == size - 1
    cases = [
        (nn.Linear(2, 3 + odd), {}, r"parameter 'weight', float32\[4, 2\]"),
        (nn.Linear(2, 2, bias=not odd), {}, "nothing more"),
        (nn.Linear(2, 2).requires_grad_(not odd), {}, ".*frozen"),
        (nn.Linear(2, 2, dtype=lucid.float64 if odd else None), {}, ".*float64"),
        (nn.Linear(2, 2), {"bucket_cap_mb": 1 + odd}, "bucket_cap_mb=2"),
        (tied(), {}, ".*tied to '0.weight'"),
    ]
    for module, options, difference in cases if size > 1 else []:
        with pytest.raises(dist.DistError, match=f"rank {size - 1}: {difference}"):
            DistributedDataParallel(module, **options)


def check_the_sampler_shares_out_a_data_set(rank, size):
    shares = [None] * size
    dist.all_gather_object(shares, list(DistributedSampler(range(24))))
    assert sorted(np.concatenate(shares)) == list(range(24))


def check_ranks_divide_the_cores(rank, size):
    assert size == 1 or lucid.get_num_threads() == max(1, default_thread_count() // size)
