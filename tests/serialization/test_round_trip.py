import argparse
import collections
import dataclasses
import enum
import gzip
import io
import os
import pickle
import random

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from serialization.support import assert_same, dumps, loads, split

import lucid
from lucid import nn

DTYPES = ["bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64"]
DTYPES += ["float16", "bfloat16", "float32", "complex64"]
VALUES = [
    *(None, True, 0, -(2**53), 2**53 + 1, 10**5000, 0.1, 1e308, 5e-324, 2.0, float("-inf")),
    *("", 'é\0"\\\U0001f600', "\udc80", b"", (), [], {}, set(), [[], [()]]),
    {1: "a", "1": "b", 1.5: "c", None: "d", (1, 2): "e"},
    {"type": "tensor", "name": "not a node"},
    argparse.Namespace(inner=argparse.Namespace()),
    np.float32(0.1),
    np.uint64(2**64 - 1),
    np.datetime64("2020-01-02"),
    np.zeros((0, 2), np.complex128),
    np.array(1 + 2j),
    np.arange(6).reshape(2, 3).T[::-1],
    np.array([b"a", b"bc"]),
]


@pytest.mark.parametrize("value", VALUES, ids=range(len(VALUES)))
def test_plain_values(value):
    assert_same(loads(dumps(value)), value)
    assert_same(loads(dumps({"inside": [value]})), {"inside": [value]})


@pytest.mark.parametrize("name", ["a.safetensors", "a.lcd"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_and_layout(dtype, name, device, tmp_path):
    base = lucid.arange(12, device=device).reshape(3, 4).to(getattr(lucid, dtype))
    views = [base, base.T, base[::-1, 1::2], base[0].expand(2, 4), base[1, 2], base[:0]]
    state = {str(index): view for index, view in enumerate(views)}
    lucid.save(state, tmp_path / name)
    assert_same(lucid.load(tmp_path / name, map_location=device), state)


def test_names_that_collide_or_are_reserved():
    a, b, c, d = (lucid.tensor([float(i)]) for i in range(4))
    for state in ({"a.b": a, "a": {"b": b}, "a.b#2": c}, {"__metadata__": a, "": b, "\udc80": d}):
        assert_same(loads(dumps(state)), state)


def test_random_states_restore():
    states = [random.getstate(), np.random.get_state(), np.random.PCG64(3).state]
    assert_same(loads(dumps(states)), states)


def test_a_subclass_of_a_number_or_string_is_saved_as_its_value():
    level, mode = enum.IntEnum("Level", "LOW"), enum.StrEnum("Mode", "FAST")
    saved = [level.LOW, mode.FAST, lucid.zeros(2, 3).size, np.str_("a")]
    assert_same(loads(dumps(saved)), [1, "fast", 6, "a"])


@pytest.mark.parametrize("nested", [False, True])
def test_tied_weights_stay_tied_and_copies_stay_apart(nested, device):
    model = nn.Sequential(*(nn.Linear(2, 2, bias=False) for _ in range(2))).to(device)
    model[1].weight = model[0].weight
    state = dict(model.state_dict(), copy=model[0].weight.detach().clone())
    data = dumps([state] if nested else state)
    assert len(split(data)[1]) == (2 if nested else 3) * 16
    loaded = loads(data)[0] if nested else loads(data)
    loaded["0.weight"].zero_()
    assert loaded["1.weight"].tolist() == [[0, 0], [0, 0]]
    assert loaded["copy"].tolist() == model[0].weight.tolist()


def test_a_flat_file_is_plain_safetensors(tmp_path):
    weight = lucid.tensor([[1.0, 2.0], [3.0, 4.0]])
    lucid.save({"a": weight, "tied": weight, "t": weight.T.bfloat16()}, tmp_path / "a")
    theirs = safetensors.numpy.load_file(tmp_path / "a")
    assert_same(theirs["tied"], np.array([[1, 2], [3, 4]], np.float32))
    assert_same(theirs["t"], np.array([[1, 3], [2, 4]], ml_dtypes.bfloat16))
    assert set(theirs) == {"a", "tied", "t"}


def test_a_foreign_file_regains_its_dropped_ties_and_widens_float8():
    arrays = {"a.w": np.ones(2, np.float32), "q": np.array([0.5, -3], ml_dtypes.float8_e4m3fn)}
    loaded = loads(safetensors.numpy.save(arrays, {"b.w": "a.w", "note": "q"}))
    assert {k: v.tolist() for k, v in loaded.items()} == {
        "a.w": [1, 1],
        "b.w": [1, 1],
        "q": [0.5, -3],
    }
    assert loaded["q"].dtype == lucid.float32


def test_loaded_tensors_are_writable_leaves():
    weight = nn.Parameter(lucid.ones(2))
    loaded = loads(dumps([weight, weight * 2, nn.Parameter(lucid.ones(1), requires_grad=False)]))
    assert [type(t) for t in loaded] == [nn.Parameter, lucid.Tensor, nn.Parameter]
    assert [t.requires_grad for t in loaded] == [True, True, False]
    (loaded[0] * loaded[1]).sum().backward()
    assert loaded[0].grad.tolist() == [2, 2] and loaded[1].grad.tolist() == [1, 1]


MAP_LOCATIONS = [
    (None, ["cpu", "gpu"]),
    ("cpu", ["cpu", "cpu"]),
    (lucid.device("gpu"), ["gpu", "gpu"]),
    ({"cpu": "gpu"}, ["gpu", "gpu"]),
    ({"gpu": "cpu"}, ["cpu", "cpu"]),
    (lambda tensor, location: tensor, ["cpu", "cpu"]),
    (lambda tensor, location: None, ["cpu", "gpu"]),
]


@pytest.mark.parametrize("map_location, expected", MAP_LOCATIONS)
def test_map_location(map_location, expected):
    data = dumps([lucid.ones(1), lucid.ones(1, device="gpu")])
    assert [tensor.device for tensor in loads(data, map_location=map_location)] == expected


def test_a_gpu_checkpoint_opens_where_there_is_no_gpu(monkeypatch):
    data = dumps(lucid.ones(1, device="gpu"))
    monkeypatch.setattr("lucid._backend.gpu.is_available", lambda: False)
    assert loads(data).device == "cpu"


def test_file_objects(tmp_path):
    state = {"w": lucid.arange(5.0)}
    with gzip.open(tmp_path / "a.gz", "wb") as file:
        lucid.save(state, file)
    with gzip.open(tmp_path / "a.gz") as file:
        assert_same(lucid.load(file), state)
    after_a_prefix = io.BytesIO(b"abc" + dumps(state))
    after_a_prefix.read(3)
    assert_same(lucid.load(after_a_prefix), state)
    reading, writing = os.pipe()
    with open(writing, "wb", buffering=0) as pipe:
        lucid.save(state, pipe)
    with open(reading, "rb") as pipe:
        assert_same(lucid.load(pipe), state)


@pytest.mark.parametrize("kind", [dict, collections.OrderedDict])
def test_an_lcd_file_is_the_legacy_pickle(kind, tmp_path):
    state = kind(w=lucid.tensor([1.0, 2.0]), more={"epoch": 3, "v": [lucid.tensor(4)]})
    lucid.save(state, tmp_path / "A.LCD")
    content = kind(w=np.array([1, 2], np.float32), more={"epoch": 3, "v": [np.array(4)]})
    expected = {"type": kind.__name__, "format_version": 1.1, "content": content}
    assert_same(pickle.loads((tmp_path / "A.LCD").read_bytes()), expected)
    assert_same(lucid.load(tmp_path / "A.LCD"), state)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_a_pickle_of_plain_values_opens(protocol):
    cube = np.arange(24.0).reshape(2, 3, 4)
    arrays = [cube, np.asfortranarray(cube), cube.transpose(1, 0, 2), cube[:0], np.array(["a"])]
    others = [np.int8(3), collections.defaultdict(int, a=1), collections.deque([1], 3), range(3)]
    value = {"arrays": arrays + arrays, "others": others, "more": [{1}, frozenset({2}), 1j, b"a"]}
    assert_same(loads(pickle.dumps(value, protocol)), value)
    assert loads(pickle.dumps(cube.astype(">f4"), protocol)).tolist() == cube.tolist()


@dataclasses.dataclass
class Config:
    depth: int = 2


def circular():
    items = []
    items.append(items)
    return items


UNSAVEABLE = [
    (lambda: {"a": [0, Config()]}, "a", TypeError, r"obj\['a'\]\[1\] is a Config"),
    (lambda: nn.Linear(1, 1), "a", TypeError, r"Linear.*state_dict"),
    (lambda: np.array([None]), "a", TypeError, "dtype object"),
    (lambda: np.ma.array([1]), "a", TypeError, "MaskedArray"),
    (circular, "a", ValueError, "contains itself"),
    (lambda: [1], "a.lcd", TypeError, "holds a dict"),
    (lambda: {"f": lambda: 0}, "a.lcd", TypeError, "cannot hold"),
    (lambda: {"f": os.getcwd}, "a.lcd", TypeError, "getcwd"),
]


@pytest.mark.parametrize("make, name, error, message", UNSAVEABLE)
def test_what_could_not_be_loaded_is_not_saved(make, name, error, message, tmp_path):
    (tmp_path / name).write_bytes(b"previous")
    with pytest.raises(error, match=message):
        lucid.save(make(), tmp_path / name)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"previous"]


def test_the_deepest_object_that_saves_also_loads():
    value = lucid.ones(1)
    for _ in range(64):
        value = {"a": value}
    assert_same(loads(dumps(value)), value)
    with pytest.raises(ValueError, match="more than 64 deep"):
        dumps([value])


def test_an_oversized_structure_is_refused(monkeypatch):
    monkeypatch.setattr("lucid._serialization.checkpoint.MAX_HEADER_BYTES", 1000)
    with pytest.raises(ValueError, match="into tensors"):
        dumps([0.5] * 1000)


def test_bad_arguments(tmp_path):
    with pytest.raises(TypeError, match=r"save\(obj, f\)"):
        lucid.save("path", {})
    with pytest.raises(TypeError, match="'wb'"):
        lucid.save({}, io.StringIO())
    with pytest.raises(TypeError, match="'rb'"):
        lucid.load(io.StringIO())
    with pytest.raises(TypeError, match="map_location"):
        loads(dumps(1), map_location=[1])
    with pytest.raises(FileNotFoundError, match="absent"):
        lucid.load(tmp_path / "absent")
    with pytest.raises(FileNotFoundError, match=r"absent[/\\]+a'"):
        lucid.save({}, tmp_path / "absent" / "a")
    with pytest.raises(IsADirectoryError):
        lucid.save({}, tmp_path)


def test_a_script_that_saved_from_cuda_finds_it_under_that_name():
    assert loads(dumps(lucid.ones(1, device="gpu")), map_location={"cuda:0": "cpu"}).is_cpu
