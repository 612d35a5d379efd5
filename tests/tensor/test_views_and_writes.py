"""Tensors that share memory, on both devices."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lucid
from lucid import autograd

VIEWS = {
    "row": lambda x: x[1],
    "stepped": lambda x: x[:, ::2],
    "reversed": lambda x: x[::-1, ::-1],
    "transposed": lambda x: x.T[1:],
    "reshaped": lambda x: x.reshape(-1)[2:5],
    "chained": lambda x: x[None].swapaxes(0, 2)[1:, 0],
}


def grid(device="cpu", **options):
    return lucid.tensor(np.arange(6, dtype=np.float32).reshape(2, 3), device=device, **options)


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
class TestEachView:
    def test_shares_values_as_in_numpy(self, view, device):
        ours, theirs = grid(device), grid().numpy()
        seen = [(view(x), x.T) for x in (ours, theirs)]
        for base, (part, _) in zip((ours, theirs), seen, strict=True):
            part *= 10
            base += 1
        for got, expected in zip((ours, *seen[0]), (theirs, *seen[1]), strict=True):
            assert_array_equal(got.numpy(), expected)

    def test_a_write_changes_the_history_of_base_and_siblings(self, view, device):
        x, scale = grid(device, requires_grad=True), lucid.tensor(3.0, requires_grad=True)
        base = x * 1
        sibling = base.T
        view(base).mul_(scale)
        expected = np.ones((2, 3), np.float32)
        view(expected)[...] = 3
        for y in (base, sibling):
            by_x, by_scale = autograd.grad(y, [x, scale], retain_graph=True)
            assert_array_equal(by_x.numpy(), expected)
            assert by_scale.item() == view(grid().numpy()).sum()

    def test_a_tracked_value_makes_an_untracked_base_tracked(self, view, device):
        base, value = grid(device), lucid.tensor(2.0, requires_grad=True, device=device)
        view(base)[...] = value
        assert autograd.grad(base, value).item() == view(grid()).numel()


WRITES = {
    "index assignment": lambda x: x.__setitem__(0, 9),
    "mul_": lambda x: x.detach().mul_(3),
    "zero_": lambda x: x.data.zero_(),
    "add_": lambda x: x.add_(1),
    "copy_": lambda x: x.view(-1).copy_(lucid.ones(6)),
    "normal_": lambda x: x.T.normal_(),
}


@pytest.mark.parametrize("name", WRITES)
def test_a_write_to_a_saved_value_gives_the_right_gradient_or_is_named(name, device):
    x = grid(device, requires_grad=True)
    y = (x * x).sum()
    with lucid.no_grad():
        WRITES[name](x)
    try:
        y.backward()
    except lucid.BackwardError as error:
        assert f"changed afterwards by {name}" in str(error)
    else:
        assert_array_equal(x.grad.numpy(), 2 * grid().numpy())


def test_an_optimizer_step_before_backward_is_named():
    x = grid(requires_grad=True)
    x.grad = lucid.ones(2, 3)
    y = (x * x).sum()
    lucid.optim.SGD([x], lr=1).step()
    with pytest.raises(lucid.BackwardError, match=r"changed afterwards by SGD\.step"):
        y.backward()


def test_overlapping_operands_are_read_before_the_write(device):
    x = lucid.arange(5.0, device=device)
    x[1:] += x[:-1]
    assert x.tolist() == [0, 1, 3, 5, 7]
    x[:] = x[::-1]
    assert x.tolist() == [7, 5, 3, 1, 0]


def test_copies_share_nothing(device):
    x = grid(device)
    for other in (x.clone(), x[[0, 1]], x.T.reshape(-1), x + 0, lucid.tensor(x), x.T.contiguous()):
        other.zero_()
    assert x.sum().item() == 15


@pytest.mark.parametrize(
    "write, message",
    [
        (lambda x: x.add_(1), "add_: cannot write to a leaf"),
        (lambda x: x[0].zero_(), "zero_: cannot write to a view of a leaf"),
        (lambda x: x.detach()[0].expand(4, 3).add_(1), "share one location"),
        (lambda x: x.detach()[0].add_(x.detach()), r"shape \(2, 3\), which does not fit"),
        (lambda x: x.detach().long().mul_(0.5), "float32, which cannot be stored in a lucid.int64"),
        (lambda x: x.detach().copy_(x.new_ones(4)), r"\(4,\) does not broadcast to \(2, 3\)"),
        (lambda x: lucid.no_grad()(lambda h: h[0])(x * 1).add_(x[0]), "made under no_grad"),
    ],
)
def test_refused_writes_change_nothing(write, message, device):
    x = grid(device, requires_grad=True)
    with pytest.raises(RuntimeError, match=message):
        write(x)
    assert x.tolist() == grid().tolist()


def test_reports_the_logical_layout_whatever_the_memory(device):
    x = grid(device).T * 2  # NumPy keeps the transposed layout for this result
    assert (x.is_contiguous(), x.stride()) == (True, (2, 1))
    flat = x.view(-1)
    flat[1] = -1
    assert x.tolist() == [[0, -1], [2, 8], [4, 10]]
    with pytest.raises(RuntimeError, match="reshape"):
        x.T.view(-1)


def test_numpy_arrays_share_an_untracked_tensors_memory():
    array = np.zeros(3, np.float32)
    x = lucid.from_numpy(array)
    x += 1
    x.numpy()[0] = 5
    assert array.tolist() == x.tolist() == [5, 1, 1]
    assert not x.clone().requires_grad_().numpy().flags.writeable


def test_deepcopy_keeps_sharing_gradients_and_attributes(device):
    x, w = grid(device), grid(device, requires_grad=True)
    w.sum().backward()
    w.note = ["kept"]
    base, row, twin = copy.deepcopy([x, x[1], w])
    row.zero_()
    assert (base.sum().item(), x.sum().item()) == (3, 15)
    assert twin.requires_grad and twin.grad is not w.grad and twin.grad.sum().item() == 6
    assert twin.note == w.note and twin.note is not w.note
    with pytest.raises(RuntimeError, match=r"deepcopy.*detach"):
        copy.deepcopy(w * 2)


@pytest.mark.parametrize("dtype", [lucid.float32, lucid.bfloat16, lucid.complex64], ids=str)
def test_pickling_keeps_values_dtype_device_and_tracking(dtype, device):
    x = grid(device).to(dtype).T[::-1].detach().requires_grad_()
    twin = pickle.loads(pickle.dumps(x))
    assert (twin.dtype, twin.device, twin.requires_grad) == (dtype, device, True)
    assert twin.tolist() == [[2, 5], [1, 4], [0, 3]]
