"""Dtypes and devices of results. The expected dtypes are PyTorch's."""

import numpy as np
import pytest

import lucid
from lucid import bfloat16, complex64, float16, float32, float64, int8, int16, int32, int64, uint8


def operand(spec, device):
    """A dtype stands for a vector, a list of one for a 0-d tensor, and the rest for themselves."""
    if isinstance(spec, lucid.dtype):
        return lucid.ones(2, dtype=spec, device=device)
    return lucid.ones((), dtype=spec[0]) if isinstance(spec, list) else spec


@pytest.mark.parametrize(
    "a, b, expected",
    [
        (int64, float32, float32), (int64, float16, float16), (uint8, int8, int16),
        (float16, bfloat16, float32), (lucid.bool, int32, int32), (float32, complex64, complex64),
        (float16, [float32], float16), (float32, [float64], float32), (int32, [int64], int32),
        (int32, [float16], float16), (int8, 3, int8), (int8, 2.5, float32), (lucid.bool, 3, int64),
        (bfloat16, 2.5, bfloat16), (float32, 1j, complex64), (float32, np.float64(2), float32),
        (float16, np.ones(2, np.float32), float32), (lucid.bool, True, lucid.bool),
    ],
    ids=str,
)  # fmt: skip
def test_arithmetic(a, b, expected, device):
    a, b = operand(a, device), operand(b, device)
    for result in (a * b, b * a):
        assert (result.dtype, result.device) == (expected, device)
    assert lucid.result_type(a, b) is expected


def test_division_and_sums_of_integers(device):
    x = lucid.tensor([100, 100], dtype=int8, device=device)
    assert ((x / x).dtype, x.sum().dtype, x.sum().item()) == (float32, int64, 200)


def test_a_number_outside_the_16_bit_range_is_not_rounded_first(device):
    assert (lucid.tensor([2.0**-10], dtype=float16, device=device) * 2.0**20).tolist() == [1024]


def test_data_decides_the_dtype():
    found = [lucid.tensor(data).dtype for data in (1, 1.0, True, 1j, np.ones(1), [1, 2.0])]
    assert found == [int64, float32, lucid.bool, complex64, float64, float32]
    assert lucid.Tensor([1], requires_grad=True).dtype is float32


@pytest.mark.parametrize(
    "data, error, message",
    [
        ([[1], [1, 2]], ValueError, "differ in length"),
        (["a"], TypeError, "expected numbers"),
        (None, TypeError, "NoneType"),
        (2**70, TypeError, "fit in 64 bits"),
    ],
)
def test_bad_data(data, error, message):
    with pytest.raises(error, match=message):
        lucid.tensor(data)


def test_shapes_that_do_not_broadcast_are_shown(device):
    with pytest.raises(RuntimeError, match=r"(?i)add.*\(2,\).*\(3,\)"):
        lucid.ones(2, device=device) + lucid.ones(3, device=device)


@pytest.mark.parametrize("device", ["gpu"], indirect=True)
def test_only_scalars_and_arrays_move_by_themselves(device):
    x = lucid.ones(2, device=device)
    assert (x + lucid.tensor(1.0) + np.ones(2, np.float32)).tolist() == [3, 3]
    with pytest.raises(lucid.DeviceMismatchError, match=r"\(2,\) on 'cpu'"):
        x + lucid.ones(2)
