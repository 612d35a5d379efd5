"""Exchanging memory through DLPack."""

import gc

import numpy as np
import pytest

import lucid

DTYPES = [lucid.bool, lucid.uint8, lucid.int64, lucid.float16, lucid.bfloat16, lucid.complex64]


class Foreign:
    """Another library's array, which shows nothing but the protocol."""

    def __init__(self, source):
        self.__dlpack__, self.__dlpack_device__ = source.__dlpack__, source.__dlpack_device__


def test_memory_is_shared_both_ways():
    array = np.arange(6.0).reshape(2, 3)
    lucid.from_dlpack(Foreign(array.T))[0, 1] = 9
    assert array[1, 0] == 9
    x = lucid.zeros(2, 3)
    seen = np.from_dlpack(x[:, ::2])
    x += 1
    assert seen.tolist() == [[1, 1], [1, 1]]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)], ids=str)
def test_round_trip(dtype, shape, device):
    x = lucid.ones(shape, dtype=dtype, device=device)
    for back in (lucid.from_dlpack(Foreign(x)), lucid.from_dlpack(lucid.to_dlpack(x))):
        assert (back.dtype, back.shape, back.tolist()) == (dtype, shape, x.tolist())
    assert lucid.from_dlpack(x).device == device


def test_the_memory_outlives_its_tensor():
    capsule = lucid.to_dlpack(lucid.full((100_000,), 2.0))
    gc.collect()
    lucid.zeros(100_000)
    assert lucid.from_dlpack(capsule).sum() == 200_000
    with pytest.raises(RuntimeError, match="not been used"):
        lucid.from_dlpack(capsule)


def test_copy_and_device(device):
    array = np.zeros(2, np.float32)
    copy = lucid.from_dlpack(array, device=device, copy=True)
    copy += 1
    assert copy.device == device and not array.any()
    if device == "gpu":
        with pytest.raises(BufferError, match="copy=False"):
            lucid.from_dlpack(array, device=device, copy=False)
        with pytest.raises(BufferError, match="copy=False"):
            copy.__dlpack__(copy=False)


def test_reversed_tensors_are_exported_with_positive_strides():
    exported = np.from_dlpack(lucid.arange(3)[::-1])
    assert exported.tolist() == [2, 1, 0] and exported.strides == (8,)


def test_read_only_memory_is_not_written():
    array = np.zeros(2)
    array.flags.writeable = False
    x = lucid.from_dlpack(array)
    with pytest.raises(RuntimeError):
        x += 1
    assert not array.any()


def test_mlx_arrays_become_gpu_tensors():
    mx = pytest.importorskip("mlx.core")
    if not lucid.gpu.is_available():
        pytest.skip("no GPU")
    array = mx.array([1.0, 2.0])
    x = lucid.from_dlpack(array)
    array += 1
    assert x.device == "gpu" and x.tolist() == [1, 2]


def test_tracked_tensors_and_other_objects_are_refused():
    x = lucid.ones(2, requires_grad=True)
    for export in (np.from_dlpack, lucid.from_dlpack, lucid.to_dlpack):
        with pytest.raises(BufferError, match="detach"):
            export(x)
    with pytest.raises(RuntimeError, match="got list"):
        lucid.from_dlpack([1.0])
