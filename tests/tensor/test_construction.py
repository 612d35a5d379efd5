"""The dtype and the bytes of a tensor that is made of a user's data."""

import collections
import io
import itertools

import numpy as np
import pytest

import lucid


def one(dtype):
    return lucid.ones((), dtype=getattr(lucid, dtype))


LISTS = [
    ([one("float32"), 0.5], "float32"),
    ([one("float32"), 0], "float32"),
    ([one("int64"), 0.5], "float32"),
    ([one("float64"), 0.5], "float64"),
    ([one("float16"), 0.5], "float32"),
    ([one("float16"), 2, True], "float16"),
    ([one("float16"), one("int32")], "float16"),
    ([one("bfloat16"), 0.5], "float32"),
    ([one("bfloat16"), 2], "bfloat16"),
    ([one("bfloat16"), one("float16")], "float32"),
    ([one("float32"), 1j], "complex64"),
    ([one("float64"), 1j], "complex128"),
    ([one("uint8"), one("int8")], "int16"),
    ([one("int32"), 2], "int64"),
    ([np.float64(0.1), 0.5], "float64"),
    ([np.float32(0.25), 0.5, 2], "float32"),
    ([np.int64(3), 0.5], "float32"),
    ([np.int32(3), np.float32(1)], "float32"),
    ([np.ones(2), [0.5, 2]], "float64"),
    ([np.ones(2, "f4"), (0.5, 2), range(2)], "float32"),
    ([[0.5, 2], [3, np.float64(1)]], "float64"),
]


@pytest.mark.parametrize("make", [lucid.tensor, lucid.as_tensor, lucid.asarray, lucid.Tensor])
@pytest.mark.parametrize("items, dtype", LISTS)
def test_a_list_promotes_its_items_in_any_order(items, dtype, make):
    for order in itertools.permutations(items):
        made = make(order)
        assert made.dtype == make(collections.deque(order)).dtype == getattr(lucid, dtype)
        assert made.tolist() == [np.asarray(item).astype(complex).tolist() for item in order]


def test_a_list_of_losses_and_numbers_goes_to_the_gpu(device):
    loss = lucid.tensor(0.25, device=device)
    assert lucid.tensor([loss, 0.5], device=device).tolist() == [0.25, 0.5]


def test_python_integers_that_are_tracked_become_floats():
    for data in ([1, np.int64(2)], [np.int64(1), 2]):
        assert lucid.tensor(data, requires_grad=True).dtype == lucid.float32


def test_a_list_of_what_fits_no_dtype_is_refused():
    for data in ([2**70, 1], [None, one("bfloat16")]):
        with pytest.raises(TypeError, match="fit in 64 bits"):
            lucid.tensor(data)


def saved_and_loaded(array, device):
    lucid.save(lucid.from_numpy(array), file := io.BytesIO())
    return lucid.load(io.BytesIO(file.getvalue()), map_location=device)


SOURCES = {
    "tensor": lambda array, device: lucid.tensor(array, device=device),
    "list": lambda array, device: lucid.tensor([array], device=device)[0],
    "file": saved_and_loaded,
    "shared": lambda array, device: lucid.from_numpy(array).to("gpu"),
    "dlpack": lambda array, device: lucid.from_dlpack(array, device="gpu"),
    "operand": lambda array, device: lucid.ones(4, dtype=lucid.bool, device="gpu") & array,
    "mlx": lambda array, device: lucid.tensor(pytest.importorskip("mlx.core").array(array)),
}


@pytest.mark.parametrize("source", SOURCES)
def test_any_byte_but_zero_is_true(source, device):
    mask = SOURCES[source](np.array([255, 0, 2, 1], np.uint8).view(bool), device)
    assert mask.bfloat16().tolist() == [1, 0, 1, 1] and mask.sum().item() == 3
    assert (~mask).tolist() == [False, True, False, False]
    assert mask.argsort(stable=True).tolist() == [1, 0, 2, 3]
