"""`x[key]` and `x[key] = value`, against NumPy where its rules and PyTorch's agree."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lucid
from lucid import autograd

VALUES = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
KEY = np.s_
KEYS = [
    KEY[1], KEY[-1, -2, 3], KEY[...], KEY[()], KEY[None, ..., None], KEY[:, 1:], KEY[..., ::-2],
    KEY[5:], KEY[:, -100:100], KEY[:, 2:0:-1], KEY[[1, 0, 1]], KEY[[]], KEY[:, [0, -1], [1, 1]],
    KEY[[[0], [1]], :, [0, 2, 2]], KEY[..., np.array([[3, 0]])], KEY[VALUES % 5 == 0],
    KEY[:, [True, False, True]], KEY[VALUES[..., 0] > 5, 1:], KEY[True], KEY[False],
    KEY[None, [1], ::-1], KEY[np.int64(1), np.array(2)],
]  # fmt: skip


@pytest.mark.parametrize("key", KEYS, ids=lambda key: " ".join(repr(key).split())[:40])
class TestEachKey:
    def test_reads_and_counts_each_use(self, key, device):
        x = lucid.tensor(VALUES, device=device, requires_grad=True)
        assert_array_equal(x[key].numpy(), VALUES[key], strict=True)
        uses = np.zeros_like(VALUES)
        np.add.at(uses, key, 1)
        assert_array_equal(autograd.grad(x[key], x).numpy(), uses)

    def test_writes(self, key, device):
        x = lucid.tensor(VALUES, device=device, requires_grad=True)
        value = lucid.tensor(-1.0, device=device, requires_grad=True)
        y, expected = x.clone(), VALUES.copy()
        y[key], expected[key] = value, -1
        assert_array_equal(y.numpy(), expected)
        by_x, by_value = autograd.grad(y, [x, value])
        assert_array_equal(by_x.numpy(), expected != -1)
        assert by_value.item() == (expected == -1).sum()


def test_tensors_serve_as_indices_masks_and_bounds(device):
    x = lucid.tensor(VALUES, device=device)
    one = lucid.tensor(1, device=device)
    assert_array_equal(x[one, one:].numpy(), VALUES[1, 1:])
    assert_array_equal(x[lucid.tensor([1, 1], dtype=lucid.int32)].numpy(), VALUES[[1, 1]])
    assert x[x > 21].tolist() == [22, 23]


@pytest.mark.parametrize(
    "key, error, message",
    [
        (KEY[2], IndexError, "2 .* size 2"),
        (KEY[:, -4], IndexError, "-4 .* size 3"),
        (KEY[:, [0, 3]], IndexError, "3 .* size 3"),
        (KEY[[2**40]], IndexError, "size 2"),
        (KEY[0, 0, 0, 0], IndexError, r"4 indices .* \(2, 3, 4\)"),
        (KEY[..., ...], IndexError, "one ellipsis"),
        (KEY[[True]], IndexError, r"mask of shape \(1,\)"),
        (KEY[[0, 1], [0, 1, 2]], IndexError, "do not broadcast"),
        (KEY[1.0], IndexError, "got 1.0"),
        (KEY["a"], IndexError, "got 'a'"),
        (KEY[::0], ValueError, "step"),
    ],
)
def test_bad_keys(key, error, message, device):
    x = lucid.tensor(VALUES, device=device)
    with pytest.raises(error, match=message):
        x[key]
    with pytest.raises(error, match=message):
        x[key] = 0
    assert_array_equal(x.numpy(), VALUES)
