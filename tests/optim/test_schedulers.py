"""The learning-rate schedulers, against rates worked out from their definitions."""

import pytest
from numpy.testing import assert_allclose
from optim.schedules import SCHEDULES, chained, run, start, warm_up_then

import lucid
from lucid.optim import lr_scheduler as S


def sgd():
    return lucid.optim.SGD([lucid.zeros(1, requires_grad=True)], lr=1.0)


@pytest.mark.parametrize("name", SCHEDULES)
class TestEach:
    def test_rates(self, name):
        expected = SCHEDULES[name][1]
        rates = [row[0] for row in run(start(lucid, name), len(expected))]
        assert_allclose(rates, expected, atol=1e-12)

    @pytest.mark.parametrize("saved_at", [2, 5])
    def test_resumes_exactly_from_a_file(self, name, saved_at, tmp_path):
        first, second = start(lucid, name), start(lucid, name)
        run(first, saved_at)
        lucid.save([first.optimizer.state_dict(), first.state_dict()], tmp_path / "state")
        optimizer_state, state = lucid.load(tmp_path / "state")
        second.optimizer.load_state_dict(optimizer_state)
        second.load_state_dict(state)
        assert run(second, 12) == run(first, 12)


@pytest.mark.parametrize(
    "make",
    [
        lambda o, last: S.StepLR(o, 2, 0.5, last),
        lambda o, last: S.ExponentialLR(o, 0.5, last),
        lambda o, last: S.CosineAnnealingLR(o, 9, last_epoch=last),
        lambda o, last: S.CosineAnnealingWarmRestarts(o, 1, 2, last_epoch=last),
        lambda o, last: S.OneCycleLR(o, 1, 20, last_epoch=last),
    ],
)
def test_last_epoch_continues_a_schedule(make):
    first, optimizer = make(sgd(), -1), sgd()
    run(first, 4)
    optimizer.load_state_dict(first.optimizer.state_dict())
    assert run(make(optimizer, 3), 6) == run(first, 6)


def test_combinations_nest():
    optimizer = sgd()
    scheduler = warm_up_then(S, optimizer, chained(S, optimizer))
    assert_allclose(
        [row[0] for row in run(scheduler, 7)], [0.25, 0.5, 0.75, 0.5, 0.25, 0.25, 0.125]
    )


def test_one_cycle_ends_at_its_floor_and_then_refuses():
    scheduler = S.OneCycleLR(sgd(), 1, 10, anneal_strategy="linear")
    run(scheduler, 10)
    assert_allclose(scheduler.get_last_lr(), [1 / 25 / 1e4])
    with pytest.raises(ValueError, match="total_steps=10"):
        scheduler.step()


@pytest.mark.parametrize(
    "make",
    [
        lambda o: S.StepLR(o, 0),
        lambda o: S.LambdaLR(o, [abs, abs]),
        lambda o: S.LinearLR(o, 0),
        lambda o: S.OneCycleLR(o, 1),
        lambda o: S.CyclicLR(o, 0, 1, mode="square"),
        lambda o: S.CosineAnnealingWarmRestarts(o, 1.5),
        lambda o: S.ReduceLROnPlateau(o, factor=1),
        lambda o: S.SequentialLR(o, [S.StepLR(o, 1)], [3]),
        lambda o: S.ChainedScheduler([S.StepLR(sgd(), 1)], o),
    ],
)
def test_bad_arguments_leave_the_rate_alone(make):
    optimizer = sgd()
    with pytest.raises(ValueError):
        make(optimizer)
    assert optimizer.param_groups[0]["lr"] == 1
