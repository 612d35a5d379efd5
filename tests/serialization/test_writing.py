"""A save streams to any file object, and what it writes loads whatever other threads do."""

import errno
import gzip
import io
import os
import tempfile
import threading
import tracemalloc
import warnings
import zipfile

import numpy as np
import pytest
import safetensors.numpy
from serialization.support import assert_same, dumps, loads, split

import lucid
from lucid._serialization import stored

NAMES = ["a.safetensors", "a.lcd"]


class Sink:
    """A file that can only be written to, and takes `most` bytes at a time."""

    def __init__(self, name, on_write=None, most=None):
        self.name, self.parts, self.most = name, [], most
        self.on_write = on_write or self.parts.append

    def write(self, data):
        self.on_write(data[: self.most])
        return len(data[: self.most])


@pytest.mark.parametrize("name", NAMES)
def test_a_save_during_training_loads(name, device, tmp_path):
    model = lucid.nn.Linear(600, 600).to(device)
    optimizer, x = lucid.optim.Adam(model.parameters()), lucid.randn(2, 600, device=device)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "save: tensors changed")
        for _ in range(4):
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
            saver = threading.Thread(target=lucid.save, args=(state, tmp_path / name))
            saver.start()
            while saver.is_alive():
                optimizer.zero_grad()
                model(x).square().mean().backward()
                optimizer.step()
            assert lucid.load(tmp_path / name)["model"]["weight"].shape == (600, 600)
            (tmp_path / name).unlink()


@pytest.mark.parametrize("target", ["path", "memory", "stream"])
@pytest.mark.parametrize("through", ["tensor", "numpy"])
def test_a_change_in_mid_tensor_loads_and_warns(target, through, tmp_path, monkeypatch):
    weight, pieces = lucid.zeros(2, stored.PIECE_BYTES // 4), stored.Stored.pieces

    def disturbed(self):
        for piece in pieces(self):
            (weight if through == "tensor" else weight.numpy())[:, 0] = 1
            yield piece

    monkeypatch.setattr(stored.Stored, "pieces", disturbed)
    memory = io.BytesIO()
    f = {"path": tmp_path / "a", "memory": memory, "stream": Sink("a", memory.write)}[target]
    with pytest.warns(UserWarning, match="tensors changed.*deepcopy") as caught:
        lucid.save({"w": weight}, f)
    assert caught[0].filename == __file__
    loaded = lucid.load(f) if target == "path" else loads(memory.getvalue())
    assert loaded["w"][:, 0].tolist() == [0, 1]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("make", [lucid.zeros, lambda n: lucid.zeros(n, device="gpu"), np.zeros])
def test_every_format_warns_of_a_change(name, make):
    weight, memory = make(100_000), io.BytesIO()

    def change_and_write(data):
        weight[0] += 1
        memory.write(data)

    with pytest.warns(UserWarning, match="tensors changed"):
        lucid.save({"w": weight}, Sink(name, change_and_write))
    assert not loads(memory.getvalue())["w"][1:].any()


@pytest.mark.parametrize("name", NAMES)
def test_untouched_tensors_give_no_warning(name, device, tmp_path):
    nan = lucid.full((3, 2), float("nan"), device=device)
    with warnings.catch_warnings(action="error"):
        lucid.save({"a": nan, "tied": nan, "t": nan.T, "n": np.ones(2, ">f4")}, tmp_path / name)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("target", ["path", "file", "stream"])
def test_saving_takes_little_memory(name, target, tmp_path):
    state = {str(i): lucid.ones(512, 512).T for i in range(12)} | {"big": lucid.ones(2**22)}
    lucid.save({}, Sink(name))  # imports
    with open(tmp_path / f"b{name}", "wb") as file:
        f = {"path": tmp_path / name, "file": file, "stream": Sink(name, len)}[target]
        tracemalloc.start()
        try:
            lucid.save(state, f)
            assert tracemalloc.get_traced_memory()[1] < 6 * 2**20  # of 28 MiB
        finally:
            tracemalloc.stop()


def test_arrays_of_many_pieces_keep_their_order(monkeypatch):
    monkeypatch.setattr(stored, "PIECE_BYTES", 16)
    cube = np.arange(105.0).reshape(3, 5, 7)
    arrays = [cube, cube.T, cube[::-1, :1, ::2], cube + 1j, np.array([["long text", "b"]]).T]
    assert_same(loads(dumps(arrays)), arrays)
    assert_same(loads(dumps(cube.astype(">f8"))), cube)


@pytest.mark.parametrize("name", NAMES)
def test_files_that_cannot_go_back(name, tmp_path):
    state, path = {"w": lucid.arange(300_000.0)}, tmp_path / name
    for flags, mode in ((0, "ab"), (os.O_APPEND, "wb")):
        path.write_bytes(b"abc")
        with open(path, mode, opener=lambda p, _, f=flags: os.open(p, os.O_WRONLY | f)) as file:
            lucid.save(state, file)
        assert_same(loads(path.read_bytes()[3:]), state)
    with gzip.open(path, "wb", compresslevel=1) as file:
        lucid.save(state, file)
    assert_same(loads(gzip.decompress(path.read_bytes())), state)
    with zipfile.ZipFile(path, "w") as archive, archive.open(name, "w") as file:
        lucid.save(state, file)
    assert_same(loads(zipfile.ZipFile(path).read(name)), state)
    lucid.save(state, slow := Sink(name, most=50_001))
    assert_same(loads(b"".join(slow.parts)), state)


def test_a_file_is_written_from_its_position_and_left_at_the_end():
    file = io.BytesIO()
    file.write(b"abc")
    lucid.save([lucid.ones(2)], file)
    file.write(b"z")
    assert file.getvalue() == b"abc" + dumps([lucid.ones(2)]) + b"z"


def test_a_stream_is_served_with_no_room_for_temporary_files(monkeypatch):
    def full(**options):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", full)
    lucid.save(lucid.arange(300_000.0), sink := Sink("a"))
    assert_same(loads(b"".join(sink.parts)), lucid.arange(300_000.0))


def test_every_array_is_aligned_as_safetensors_has_it():
    arrays = {kind: np.arange(3).astype(kind) for kind in ("u1", "f2", "c8", "?", "f4", "i8")}
    data = dumps(arrays)
    header, body = split(data)
    for name, array in arrays.items():
        assert (len(data) - len(body) + header[name]["data_offsets"][0]) % array.itemsize == 0
        assert_same(safetensors.numpy.load(data)[name], array)
