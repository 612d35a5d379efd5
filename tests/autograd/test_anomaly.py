"""`detect_anomaly`."""

import pytest

import lucid
from lucid import autograd


@pytest.mark.parametrize("value, found", [(-1.0, "NaN"), (0.0, "an infinity")])
def test_forward_names_the_operation_and_the_line(value, found, device):
    x = lucid.tensor([1.0, value], device=device)
    pattern = rf"Log .* returned {found}, at .*test_anomaly.py:\d+: .*x.log\(\)"
    with autograd.detect_anomaly(), pytest.raises(RuntimeError, match=pattern):
        (x.log() * 2).sum()


def test_backward_names_the_operation_and_its_forward_line(device):
    x = lucid.zeros(2, requires_grad=True, device=device)
    with autograd.detect_anomaly():
        root = x.sqrt()
        with pytest.raises(lucid.BackwardError, match=r"(?s)Sqrt.*infinity.*root = x.sqrt\(\)"):
            root.sum().backward()


def test_a_mask_of_minus_infinity_is_no_anomaly():
    x = lucid.ones(2, requires_grad=True)
    with autograd.detect_anomaly():
        x.masked_fill(lucid.tensor([True, False]), -lucid.inf).softmax(0)[1].backward()
    assert x.grad.tolist() == [0, 0]


def test_switching():
    with autograd.detect_anomaly():
        with autograd.set_detect_anomaly(False):
            assert lucid.zeros(1).log().isinf()
        assert autograd.is_anomaly_enabled()
    assert not autograd.is_anomaly_enabled()
