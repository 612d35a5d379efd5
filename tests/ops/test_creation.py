"""Making tensors, and printing them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lucid

f32 = np.float32
# name, arguments, options, expected
CASES = [
    ("zeros", (2, 0, 3), {}, np.zeros((2, 0, 3), f32)),
    ("zeros", ((),), {"layout": lucid.strided, "pin_memory": True}, f32(0)),
    ("ones", ([2],), {"dtype": lucid.bool}, np.ones(2, bool)),
    ("full", ((2,), 7), {}, np.full(2, 7)),
    ("full", ((2,), 1j), {}, np.full(2, 1j, np.complex64)),
    ("scalar_tensor", (3,), {}, f32(3)),
    ("tensor", ([[1, 2.5]],), {}, f32([[1, 2.5]])),
    ("tensor", (np.int16([1]),), {}, np.int16([1])),
    ("arange", (4,), {}, np.arange(4)),
    ("arange", (5, -1, -2), {}, np.array([5, 3, 1])),
    ("arange", (0, 1, 0.3), {}, f32([0, 0.3, 0.6, 0.9])),
    ("arange", (2, 2), {"dtype": lucid.int32}, np.int32([])),
    ("linspace", (0, 1, 5), {}, f32([0, 0.25, 0.5, 0.75, 1])),
    ("linspace", (3, 9, 1), {}, f32([3])),
    ("logspace", (0, 3, 4, 2), {}, f32([1, 2, 4, 8])),
    ("eye", (2, 3), {}, np.eye(2, 3, dtype=f32)),
    ("tril_indices", (4, 3, -1), {}, np.array(np.tril_indices(4, -1, 3))),
    ("triu_indices", (3, 5, 1), {}, np.array(np.triu_indices(3, 1, 5))),
    ("triu_indices", (3, 0), {}, np.zeros((2, 0), np.int64)),
]


@pytest.mark.parametrize("name, args, options, expected", CASES, ids=[case[0] for case in CASES])
def test_creates(name, args, options, expected, device):
    made = getattr(lucid, name)(*args, **options, device=device)
    assert made.device == device
    assert_allclose(made.numpy(), expected, rtol=1e-7, strict=True)


def test_likenesses_take_dtype_and_device(device):
    x = lucid.ones(2, 1, dtype=lucid.float16, device=device)
    for made, values in [
        (lucid.zeros_like(x, memory_format=lucid.preserve_format), [[0], [0]]),
        (lucid.full_like(x, 3), [[3], [3]]),
        (x.new_ones(2), [1, 1]),
        (x.new([4, 5]), [4, 5]),
        (x.new(x.shape).zero_(), [[0], [0]]),
        (x.new(), []),
    ]:
        assert (made.dtype, made.device, made.tolist()) == (x.dtype, device, values)


def test_which_constructors_share_memory():
    array = np.zeros(2, f32)
    shared = [lucid.from_numpy(array), lucid.as_tensor(array), lucid.asarray(array, copy=False)]
    shared.append(lucid.frombuffer(array.data, dtype=lucid.float32))
    copied = [lucid.tensor(array), lucid.asarray(array, copy=True)]
    array[0] = 1
    assert [x[0].item() for x in shared + copied] == [1, 1, 1, 1, 0, 0]
    with pytest.raises(ValueError, match="without a copy"):
        lucid.asarray(array, dtype=lucid.float64, copy=False)


def test_broadcast_shapes():
    assert lucid.broadcast_shapes((2, 1), 3, ()) == (2, 3)


@pytest.mark.parametrize(
    "data, options, text",
    [
        (3, {}, "tensor(3)"),
        ([1.0, -20.0], {}, "tensor([  1., -20.])"),
        ([0.5, np.nan, -np.inf], {}, "tensor([0.5000,    nan,   -inf])"),
        ([1e-6, 1.0], {}, "tensor([1.0000e-06, 1.0000e+00])"),
        ([[True], [False]], {}, "tensor([[ True],\n        [False]])"),
        ([0.5 + 1j, -2.25j], {}, "tensor([ 0.5000+1.0000j, -0.0000-2.2500j])"),
        ([1.5], {"dtype": lucid.bfloat16}, "tensor([1.5000], dtype=lucid.bfloat16)"),
        ([1.0], {"requires_grad": True}, "tensor([1.], requires_grad=True)"),
        (np.zeros((0, 2), int), {}, "tensor([], size=(0, 2), dtype=lucid.int64)"),
        (range(2000), {}, "tensor([   0,    1,    2, ..., 1997, 1998, 1999])"),
    ],
)
def test_prints(data, options, text):
    assert repr(lucid.tensor(data, **options)) == text


def test_print_options(device):
    x, suffix = (
        lucid.tensor([1 / 3, 200], device=device),
        ", device='gpu')" if device == "gpu" else ")",
    )
    try:
        lucid.set_printoptions(precision=2, sci_mode=True)
        assert str(x) == "tensor([3.33e-01, 2.00e+02]" + suffix
    finally:
        lucid.set_printoptions(profile="default")
    assert str(x) == "tensor([  0.3333, 200.0000]" + suffix
    assert f"{x[0]:.1f}" == "0.3"
