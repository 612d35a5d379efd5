import numpy as np
import pytest

import lucid


def test_views_share_one_storage_and_copies_do_not(device):
    x = lucid.arange(6.0, device=device).view(2, 3)
    storage = x.untyped_storage()
    for alias in (x[1], x.T, x.detach(), lucid.nn.Parameter(x), x.view(lucid.uint8)):
        assert alias.untyped_storage() is storage and alias.storage().data_ptr() == x.data_ptr()
    assert x.clone().untyped_storage().data_ptr() != storage.data_ptr()
    assert x[1].data_ptr() == storage.data_ptr() + 12 and storage.device == device
    assert (storage.nbytes(), len(storage), x[1].storage().size()) == (24, 24, 6)
    assert x[1].storage().tolist() == [0, 1, 2, 3, 4, 5] and x.storage().untyped() is storage
    assert x.is_set_to(x.detach()) and not x.is_set_to(x.T) and not x.is_set_to(x.clone())


def test_the_address_survives_writes():
    x = lucid.nn.functional.conv2d(lucid.ones(1, 2, 3, 3), lucid.ones(4, 2, 1, 1))
    address, version = x.untyped_storage().data_ptr(), x._version
    x.add_(1)
    assert x.untyped_storage().data_ptr() == x.data_ptr() == address and x._version > version


def test_meta_has_identity_but_no_address():
    x, y = lucid.ones(3, device="meta"), lucid.ones(3, device="meta")
    assert x.untyped_storage() is x[1:].untyped_storage() is not y.untyped_storage()
    assert (x.untyped_storage().data_ptr(), x.untyped_storage().nbytes()) == (0, 12)


def test_a_tensor_can_be_set_to_a_storage():
    x = lucid.arange(6.0)
    y = lucid.empty(0).set_(x[3:].untyped_storage(), 1, (2, 2), (2, 1))
    y[0, 0] = 9
    assert y.tolist() == [[9, 2], [3, 4]] and x[1] == 9
    assert lucid.UntypedStorage(b"ab").tolist() == [97, 98] and len(lucid.UntypedStorage(5)) == 5


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("start", [0, 3])
def test_a_mapped_file_gives_tensors_at_any_offset(tmp_path, shared, start):
    values, path = np.arange(64 * 64, dtype=np.float32).reshape(64, 64) % 7, tmp_path / "bytes"
    path.write_bytes(bytes(start) + values.tobytes())
    storage = lucid.UntypedStorage.from_file(path, shared, start + values.nbytes)
    x = lucid.asarray(storage[start:], dtype=lucid.uint8).view(lucid.float32).reshape(64, 64)
    assert np.array_equal((x @ x + x).numpy(), values @ values + values)
    x.zero_()
    assert any(path.read_bytes()) != shared
    with pytest.raises(RuntimeError, match="cannot map"):
        lucid.UntypedStorage.from_file(path, nbytes=10**6)
