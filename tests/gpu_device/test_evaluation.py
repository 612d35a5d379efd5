"""Evaluation is automatic: few waits, flat memory, and the CPU's losses."""

import gc

import numpy as np
import pytest
from gpu_device.support import recorded_graphs, recorded_waits
from workloads import WORKLOADS, OnDevice

import lucid
from lucid import nn
from lucid.nn import functional as F

SMALL = {
    "tiny_ops": {"steps": 10},
    "pinn": {"width": 8, "points": 16},
    "mlp": {"width": 16, "batch": 8},
    "cnn": {"width": 2, "batch": 2},
    "resnet": {"width": 2, "batch": 3, "side": 8},
    "gpt": {"width": 16, "heads": 2, "length": 6, "batch": 2},
    "lstm": {"width": 8, "length": 5, "batch": 2},
    "recommender": {"rows": 50, "width": 8, "batch": 64},
}


def workload(name, device):
    made = WORKLOADS[name](OnDevice(lucid, device), **SMALL[name])
    made.optimizer.param_groups[0]["lr"] = 0.01  # so that a wrong update shows in the next loss
    return made


def unread_step(workload):
    workload.optimizer.zero_grad()
    loss = workload.loss()
    loss.backward()
    workload.optimizer.step()
    return loss.detach()


@pytest.mark.parametrize("name", WORKLOADS)
class TestWorkload:
    def test_gives_the_losses_of_the_cpu(self, name):
        on_cpu, on_gpu = workload(name, "cpu"), workload(name, "gpu")
        assert on_gpu.loss().is_gpu
        losses = [[run.step() for _ in range(3)] for run in (on_gpu, on_cpu)]
        np.testing.assert_allclose(*losses, rtol=1e-3)

    def test_a_step_waits_only_for_the_read(self, name):
        run = workload(name, "gpu")
        with recorded_waits() as waits:
            unread_step(run)
            loss = unread_step(run)
            assert waits == []
            loss.item()
        assert len(waits) == 1


def test_the_usual_extras_of_a_step_do_not_wait():
    model = nn.Sequential(nn.Embedding(9, 4), nn.Dropout(), nn.Linear(4, 1), nn.Sigmoid()).to("gpu")
    optimizer = lucid.optim.AdamW(model.parameters())
    schedule = lucid.optim.lr_scheduler.StepLR(optimizer, 1)
    with recorded_waits() as waits:
        out = model(lucid.randint(8, (5,)).to("gpu") + 1)
        F.binary_cross_entropy(out, lucid.ones_like(out)).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        hits = (out.argmax(0) == 0).sum()
        assert waits == []
        assert hits.item() in (0, 1)
    assert waits


def test_the_counter_sees_each_kind_of_read():
    arrays = [lucid.ones(1, device="gpu")._array + 1 for _ in range(3)]
    with recorded_waits() as waits:
        np.asarray(arrays[0]), arrays[1].item(), bool(arrays[2])
    assert len(waits) == 3


def growth(step, steps):
    """Return how far the peak of device memory rises from a run's first tenth to its end."""
    gc.collect()
    lucid.gpu.synchronize()
    lucid.gpu.reset_peak_memory_stats()
    for count in range(steps):
        step()
        if count == steps // 10:
            early = lucid.gpu.max_memory_allocated()
    return lucid.gpu.max_memory_allocated() - early


BATCH = np.ones((64, 64), np.float32)
# Work in flight varies from run to run, but a leak would hold one batch for each step.
SLACK = 100 * BATCH.nbytes


def test_2000_unread_steps_keep_flat_memory():
    model = nn.Linear(64, 64, bias=False).to("gpu")
    optimizer = lucid.optim.SGD(model.parameters(), momentum=0.9)
    losses = []

    def step():
        optimizer.zero_grad()
        loss = model(lucid.tensor(BATCH, device="gpu")).sin().sum()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())

    with recorded_waits() as waits:
        assert growth(step, 2000) < SLACK
    assert waits == [None]  # the `synchronize` before the first step


@pytest.mark.parametrize("kind", ["total", "write", "gradient", "descent", "check", "statistics"])
def test_loops_with_no_optimizer_keep_flat_memory(kind):
    weight = lucid.ones(64, device="gpu", requires_grad=True)
    totals = lucid.zeros(2, device="gpu")
    statistics = [lucid.ones(64, device="gpu") for _ in range(2)]

    def step():
        x = lucid.tensor(BATCH, device="gpu")
        if kind == "total":
            totals.add_(x.sum())
        elif kind == "write":
            totals[1] = totals[0] + x.sum()
        elif kind == "check":
            totals[x.long()]
        elif kind == "statistics":
            F.batch_norm(x, *statistics, training=True)
        else:
            (x * weight).sum().backward()
        if kind == "descent":
            weight.data -= 0.1 * weight.grad
            weight.grad = None

    assert growth(step, 300) < SLACK


@pytest.mark.parametrize("landmark", ["read", "upload"])
@pytest.mark.parametrize("layers", [9, 47, 65])
def test_equal_passes_send_equal_graphs(landmark, layers):
    resident = lucid.ones(3, device="gpu")
    lucid.gpu.synchronize()
    with recorded_graphs() as graphs:
        for _ in range(20):
            x = resident if landmark == "read" else lucid.ones(3).to("gpu")
            for _ in range(layers):
                x = x.sin().cos().tanh()
            if landmark == "read":
                x.tolist()
    assert 1 <= len(graphs - {()}) <= 3


def test_a_gpu_sums_without_copying_its_input(monkeypatch):
    from lucid._backend import mlx_xp

    monkeypatch.setattr(mlx_xp, "_IN_BLOCKS", False)
    x = lucid.ones(3, 5, 100_001).to("gpu")
    gc.collect()
    lucid.gpu.synchronize()
    lucid.gpu.reset_peak_memory_stats()
    before = lucid.gpu.memory_allocated()
    assert x.sum((0, 2)).tolist() == [300_003] * 5
    assert lucid.gpu.max_memory_allocated() - before < x.nbytes / 10
    assert x.cumsum(2)[0, 0, -1].item() == 100_001
    assert lucid.gpu.max_memory_allocated() - before < x.nbytes * 1.1


def test_memory_statistics():
    gc.collect()
    lucid.gpu.synchronize()
    before = lucid.gpu.memory_allocated()
    x = lucid.arange(1 << 20, dtype=lucid.float32, device="gpu") + 1
    lucid.gpu.synchronize("gpu")
    assert lucid.gpu.memory_allocated(0) - before >= x.nbytes
    assert lucid.gpu.memory_reserved() >= lucid.gpu.memory_allocated()
    del x
    lucid.gpu.synchronize()
    assert lucid.gpu.max_memory_allocated() - lucid.gpu.memory_allocated() >= 1 << 22
    lucid.gpu.reset_peak_memory_stats()
    lucid.gpu.empty_cache()
    assert lucid.gpu.max_memory_allocated() - before < 1 << 20
    assert lucid.gpu.memory_reserved() - before < 1 << 20
    with pytest.raises(ValueError, match="expected the device 'gpu'"):
        lucid.gpu.synchronize("cpu")
