"""`optim.swa_utils`."""

import numpy as np
import pytest

import lucid
from lucid import nn
from lucid.optim import SGD, swa_utils


@pytest.mark.parametrize(
    "options, weight, statistic",
    [
        ({}, 4, 9),
        ({"use_buffers": True}, 4, 4),
        ({"avg_fn": swa_utils.get_ema_avg_fn(0.75)}, 3.1875, 9),
        ({"multi_avg_fn": swa_utils.get_ema_multi_avg_fn(0.75)}, 3.1875, 9),
    ],
)
def test_averages(options, weight, statistic, device):
    model = nn.BatchNorm1d(1).to(device)
    average = swa_utils.AveragedModel(model, **options)
    for value in 1, 2, 9:
        for tensor in model.state_dict().values():
            tensor.fill_(value)
        average.update_parameters(model)
    state = average.state_dict()
    found = [state[key].item() for key in ("module.weight", "module.running_mean", "n_averaged")]
    assert found == pytest.approx([weight, statistic, 3])


def test_update_bn_takes_the_mean_over_batches(device):
    model = nn.BatchNorm1d(1).to(device).eval()
    batches = [(lucid.tensor([[0.0], [2.0]]), "label"), lucid.tensor([[3.0], [7.0]])]
    swa_utils.update_bn(batches, model, device)
    assert [model.running_mean.item(), model.running_var.item()] == pytest.approx([3, 5])
    assert (model.momentum, model.training) == (0.1, False)


@pytest.mark.parametrize(
    "epochs, strategy, rates",
    [(3, "linear", [9, 7, 5, 3, 3]), (3, "cos", [9, 7.5, 4.5, 3, 3]), (0, "cos", [3] * 5)],
)
def test_the_rate_anneals_and_stays(epochs, strategy, rates):
    scheduler, seen = swa_utils.SWALR(SGD([nn.Parameter()], 9), 3, epochs, strategy), []
    for _ in rates:
        seen += scheduler.get_last_lr()
        scheduler.optimizer.step()
        scheduler.step()
    np.testing.assert_allclose(seen, rates)
