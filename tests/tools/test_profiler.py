"""`count_flops`, `lucid.profiler` and `nn.summary`."""

import json

import pytest

import lucid
from lucid import nn, profiler


@pytest.mark.parametrize(
    "layer, shape, expected",
    [
        (lambda: nn.Linear(4, 3, bias=False), (5, 4), 2 * 5 * 4 * 3),
        (lambda: nn.Conv2d(4, 6, 3, groups=2, bias=False), (1, 4, 5, 5), 2 * (6 * 9) * (2 * 9)),
        (lambda: nn.Flatten(), (2, 3, 4), 0),
    ],
)
def test_flops_follow_the_formula(layer, shape, expected, device):
    model, x = layer().to(device), lucid.ones(shape, device=device)
    with lucid.count_flops() as outer, lucid.count_flops() as inner:
        model(x)
    model(x)
    assert outer.total == inner.total == expected


def step(device="cpu"):
    w = lucid.ones(4, 3, requires_grad=True, device=device)
    with profiler.record_function('say "<b>"'):
        y = lucid.ones(5, 4, device=device) @ w
    y.sum().backward()


def test_events_hold_calls_bytes_and_flops(device):
    with profiler.profile() as recorded:
        step(device)
        step(device)
    totals = {event.name: event for event in recorded.key_averages()}
    product, block = totals["Matmul"], totals['say "<b>"']
    assert (product.count, product.memory, product.flops) == (2, 2 * 5 * 3 * 4, 2 * 120)
    assert totals["Matmul backward"].memory == 2 * 4 * 3 * 4
    assert block.time - block.self_time == pytest.approx(product.time)
    assert recorded.table(sort_by="flops").splitlines()[1].startswith("Matmul ")
    with pytest.raises(ValueError, match="cannot sort by 'colour'"):
        recorded.table(sort_by="colour")


def test_a_schedule_writes_a_chrome_trace_for_each_cycle(tmp_path):
    plan = profiler.schedule(wait=1, warmup=1, active=2, repeat=2)
    handler = profiler.tensorboard_trace_handler(tmp_path)
    with profiler.profile(schedule=plan, on_trace_ready=handler) as recorded:
        for _ in range(12):
            step()
            recorded.step()
    traces = [json.loads(path.read_text())["traceEvents"] for path in tmp_path.iterdir()]
    assert [sum(e["name"] == 'say "<b>"' for e in trace) for trace in traces] == [2, 2]


def test_summary_counts_tied_weights_once_and_changes_nothing():
    model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Linear(3, 3, bias=False))
    model[2].weight = model[0].weight
    model[1].requires_grad_(False)
    found = nn.summary(model, lucid.ones(2, 3))
    assert (found.parameters, found.trainable) == (9 + 3 + 6, 12)
    assert [(layer.name, layer.output) for layer in found.layers[1:]] == [
        (n, (2, 3)) for n in "012"
    ]
    assert model.training and model[1].num_batches_tracked.item() == 0
    assert not any(module._forward_hooks for module in model.modules())
