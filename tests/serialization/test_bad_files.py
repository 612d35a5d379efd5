"""Damaged, mistaken and hostile files get an error that names the cause."""

import gzip
import io
import json
import os
import pickle
import shutil
import zipfile

import numpy as np
import pytest
from serialization.support import SAMPLES, assert_same, dumps, join, loads, split

import lucid

GOOD = (SAMPLES / "flat_v1.safetensors").read_bytes()
ZIP = (SAMPLES / "torch_zip.pt").read_bytes()
STREAM = (SAMPLES / "torch_stream.pt").read_bytes()
LCD = (SAMPLES / "legacy_mlp.lcd").read_bytes()


def one_tensor(body=bytes(4), **fields):
    return join({"w": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]} | fields}, body)


def with_metadata(key, value):
    header, body = split(GOOD)
    header["__metadata__"][key] = value
    if value is None:
        del header["__metadata__"][key]
    return join(header, body)


def zipped(records):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in records.items():
            archive.writestr(name, data)
    return file.getvalue()


def torch_tensor(offset, shape, strides, count=1, stored=4):
    """Write by hand the file that torch.save makes for one float32 tensor."""

    def push(value):
        return pickle.dumps(value, 2)[2:-1]

    storage = b"(" + push("storage") + b"ctorch\nFloatStorage\n" + push("0") + push("cpu")
    fields = storage + push(count) + b"tQ" + push(offset) + push(shape) + push(strides)
    program = b"\x80\x02ctorch._utils\n_rebuild_tensor_v2\n(" + fields + b"\x89NtR."
    return zipped({"a/data.pkl": program, "a/data/0": bytes(stored)})


def lcd(**fields):
    return pickle.dumps({"type": "dict", "format_version": 1.1, "content": {}} | fields)


BAD = {
    "empty": (b"", "empty"),
    "a few bytes": (GOOD[:5], "truncated"),
    "zeros": (bytes(999), "zeros"),
    "git lfs": (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "Git LFS"),
    "html": (b"\n<!DOCTYPE html><title>404</title>", "HTML"),
    "json error": (b'{"error": "Entry not found"}', "JSON file"),
    "text": (b"Entry not found", "starts with b'Entry not found'"),
    "gzip": (gzip.compress(GOOD), "gzip"),
    "cut header": (GOOD[:100], "truncated.*header claims"),
    "cut data": (GOOD[:-1], "truncated"),
    "extra data": (GOOD + b"x", "1 bytes follow"),
    "altered data": (GOOD[:-1] + b"\x01", "altered.*'mask'"),
    "huge header": ((2**62).to_bytes(8, "little") + GOOD[8:], "header claims 4611686018427387904"),
    "huge tensor": (one_tensor(shape=[2**40], data_offsets=[0, 2**42]), "claims 4398046511104"),
    "wrong shape": (one_tensor(shape=[9, 9]), r"'w' claims shape \(9, 9\)"),
    "negative shape": (one_tensor(shape=[-1, -1]), "'w' has no valid"),
    "vast and empty": (one_tensor(b"", shape=[0, 2**62, 2**62], data_offsets=[0, 0]), "'w'"),
    "gap": (one_tensor(bytes(8), data_offsets=[4, 8]), "starts at byte 4"),
    "unknown dtype": (one_tensor(dtype="F4"), "unknown dtype 'F4'"),
    "repeated name": (join('{"a": {}, "a": 1}'), "two different values"),
    "deep json": (join('{"a":' + "[" * 100_000), "nested too deeply"),
    "newer version": (with_metadata("lucid.version", "2"), "version 2.*Upgrade"),
    "no structure": (with_metadata("lucid.structure", None), "lacks 'lucid.structure'"),
    "altered structure": (with_metadata("lucid.structure", "1"), "wrong for the structure"),
    "cut zip": (ZIP[:-30], "truncated"),
    "altered zip": (ZIP.replace(b"\0\0\xa0?", b"\0\0\xa1?"), "altered.*CRC"),
    "other zip": (zipped({"a.npy": b""}), "not a PyTorch checkpoint.*a.npy"),
    "torchscript": (zipped({"a/data.pkl": b"", "a/constants.pkl": b""}), "TorchScript"),
    "past the storage": (torch_tensor(0, (2,), (1,)), "more than the 4 bytes"),
    "offset past the storage": (torch_tensor(1, (), ()), "more than the 4 bytes"),
    "negative stride": (torch_tensor(0, (2,), (-1,)), "stride"),
    "short storage": (torch_tensor(0, (1,), (1,), count=2**40), "claims 4398046511104"),
    "expansion": (torch_tensor(0, (2**40,), (0,)), "would expand"),
    "cut stream": (STREAM[:-1], "truncated"),
    "cut lcd": (LCD[:-40], "truncated"),
    "newer lcd": (lcd(format_version=2.0), "version 2.0"),
    "lcd of a list": (lcd(content=[1]), "must hold a dict"),
    "object array": (lcd(content={"a": np.array([None])}), "not plain data"),
    "huge bytes": (b"\x80\x05\x96" + (2**50).to_bytes(8, "little"), "claims"),
    "bytearray of a size": (b"\x80\x02cbuiltins\nbytearray\nJ\xff\xff\xff\x7f\x85R.", "damaged"),
    "deep pickle": (b"\x80\x02)" + b"\x85" * 10_000 + b".", "more than 64 deep"),
    "deep key": (b"\x80\x02})" + b"\x85" * 10_000 + b"Ns.", "key with more than"),
    "circular pickle": (b"\x80\x02]q\0h\0a.", "contains itself"),
    "patching a class": (b"\x80\x02cargparse\nNamespace\n}b.", "damaged"),
}


@pytest.mark.parametrize("case", BAD)
def test_the_error_names_the_file_and_the_cause(case, tmp_path):
    data, cause = BAD[case]
    (tmp_path / "model.bin").write_bytes(data)
    with pytest.raises(lucid.LoadError, match=rf"^load: cannot read '.*model\.bin': .*{cause}"):
        lucid.load(tmp_path / "model.bin")


def test_the_handwritten_pytorch_file_is_valid_when_its_sizes_are():
    assert loads(torch_tensor(0, (2, 2), (0, 0))).tolist() == [[0, 0], [0, 0]]


@pytest.mark.parametrize("weights_only", [None, True, False])
@pytest.mark.parametrize("container", ["pickle", "zip", "stream"])
def test_no_code_runs(container, weights_only, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    program = pickle.dumps(Payload(), 2)
    preamble = [0x1950A86A20F9469CFC6C, 1001, {"little_endian": True}]
    data = {
        "pickle": program,
        "zip": zipped({"a/data.pkl": program}),
        "stream": b"".join(pickle.dumps(part, 2) for part in preamble) + program,
    }[container]
    with pytest.raises(lucid.LoadError, match=r"mkdir.*never runs code"):
        loads(data, weights_only=weights_only)
    assert not (tmp_path / "made").exists()


def test_a_value_shared_a_billion_times_is_visited_once():
    value = [0]
    for _ in range(30):
        value = [value, value]
    loaded = loads(pickle.dumps(value))
    assert loaded[0] is loaded[1]


def test_a_compressed_record_counts_towards_the_limit(monkeypatch):
    monkeypatch.setattr("lucid._serialization.source.EXPANSION_ALLOWANCE", 0)
    with pytest.raises(lucid.LoadError, match="would expand"):
        loads(torch_tensor(0, (1,), (1,), count=250_000, stored=1_000_000))


def test_an_altered_file_can_be_rescued():
    assert loads(BAD["altered data"][0], verify=False)["mask"].tolist() == [True, True]
    rescued = loads(BAD["altered zip"][0], verify=False)
    assert rescued["model"]["embed.weight"][1, 2].item() == 1.2578125


def test_a_kind_of_value_from_a_later_release_is_named():
    with pytest.raises(lucid.LoadError, match="'Fraction', which needs a newer release"):
        loads(with_metadata("lucid.structure", '{"type": "Fraction"}'), verify=False)


@pytest.mark.parametrize("kind", ["device", "dtype", "complex", "range", "Size", "scalar", "int"])
def test_a_value_with_the_wrong_parts_is_named(kind):
    tensor = {"type": "tensor", "name": "strided"}
    node = {"type": kind, "text": "tpu", "items": [tensor], "dtype": "int8", "value": tensor}
    with pytest.raises(lucid.LoadError, match=kind):
        loads(with_metadata("lucid.structure", json.dumps(node)), verify=False)


def test_no_single_bit_can_change_what_is_loaded():
    state = {"w": lucid.tensor([[1.0, 2.0]]), "n": 3}
    data = dumps(state)
    for bit in range(8 * len(data)):
        altered = bytearray(data)
        altered[bit // 8] ^= 1 << bit % 8
        try:
            loaded = loads(altered)
        except lucid.LoadError:
            continue
        assert_same(loaded, state)


class TestShards:
    INDEX = "model.safetensors.index.json"
    SECOND = "model-00002-of-00002.safetensors"

    @pytest.fixture
    def folder(self, tmp_path):
        return shutil.copytree(SAMPLES / "sharded", tmp_path / "model")

    @pytest.mark.parametrize(
        "changes, cause",
        [
            ({"mask": "../outside"}, "not the name of a file beside"),
            ({"mask": "a\0b"}, "not the name of a file beside"),
            ({"mask": "absent"}, "'absent' is missing"),
            ({"mask": INDEX}, "index of shards"),
            ({"mask": 3}, "not an index"),
            ({"extra": SECOND}, "lacks 'extra'"),
            ({"mask": None}, "holds 'mask', but the index does not"),
        ],
    )
    def test_a_wrong_index(self, folder, changes, cause):
        shutil.copy(folder / self.SECOND, folder.parent / "outside")
        files = json.loads((folder / self.INDEX).read_text())["weight_map"] | changes
        index = {"weight_map": {name: file for name, file in files.items() if file}}
        (folder / self.INDEX).write_text(json.dumps(index))
        with pytest.raises(lucid.LoadError, match=cause):
            lucid.load(folder)

    def test_a_bad_shard_is_named(self, folder):
        (folder / self.SECOND).write_bytes(BAD["git lfs"][0])
        with pytest.raises(lucid.LoadError, match=f"{self.SECOND}.*Git LFS"):
            lucid.load(folder)

    def test_a_lone_shard_does_not_pass_for_the_model(self, folder):
        (folder / self.INDEX).unlink()
        (folder / self.SECOND).unlink()
        with pytest.raises(lucid.LoadError, match="no single index"):
            lucid.load(folder)

    @pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
    def test_an_index_saved_on_windows(self, folder, encoding):
        expected = lucid.load(folder)
        text = "\r\n" + (folder / self.INDEX).read_text().replace("\n", "\r\n")
        text = text.replace('"total_size"', '"loss": NaN, "total_size"')
        (folder / self.INDEX).write_bytes(text.encode(encoding))
        assert_same(lucid.load(folder), expected)
