"""Files committed when each format was introduced. They must open in every later release."""

import argparse
import collections
import pathlib
import shutil
import types

import ml_dtypes
import numpy as np
import pytest
from serialization.support import SAMPLES, assert_same, loads

import lucid


def weights():
    matrix = lucid.tensor([[0.0, 0.25, 0.5], [0.75, 1.0, 1.25]])
    return collections.OrderedDict(
        [
            ("embed.weight", matrix),
            ("head.weight", matrix.detach()),
            ("strided", lucid.tensor([[0.0, 0.75], [0.5, 1.25]])),
            ("brain", lucid.tensor([1.5, -2.0], dtype=lucid.bfloat16)),
            ("steps", lucid.tensor(7)),
            ("mask", lucid.tensor([True, False])),
            ("empty", lucid.zeros(0, 3)),
        ]
    )


def training_state():
    return {
        "model": weights(),
        "optimizer": {
            "state": {0: {"step": lucid.tensor(3.0)}},
            "param_groups": [{"lr": 1e-3, "betas": (0.9, 0.999), "fused": None, "params": [0]}],
        },
        "milestones": collections.Counter({30: 1, 60: 2}),
        "args": argparse.Namespace(name="naïve", resume=True, out=pathlib.Path("runs/a")),
        "best": float("inf"),
        "accuracy": np.float64(0.5),
        "history": np.array([[1, 2], [3, 4]], np.int32),
        "parameter": lucid.nn.Parameter(lucid.tensor([2.0])),
        "facts": [lucid.float16, lucid.device("cpu"), lucid.Size([2, 3]), 2**70, b"\0\xff", {1}],
    }


def every_kind_of_node():
    return training_state() | {
        "containers": [
            frozenset({2}),
            collections.defaultdict(list, {"a": [1]}),
            collections.deque([1, 2], maxlen=5),
            types.SimpleNamespace(depth=2),
            {(1, "a"): None},
        ],
        "leaves": [float("nan"), -0.0, 1 + 2j, range(1, 9, 2), bytearray(b"ab"), -(2**70)],
        "bytes_of": [lucid.tensor([1 + 2j], dtype=lucid.complex128), np.array(["ab", "c"])],
        "scalars": [ml_dtypes.bfloat16(1.5), np.complex128(1j), np.bool_(True)],
    }


FILES = [
    ("flat_v1.safetensors", weights),
    ("nested_v1.safetensors", every_kind_of_node),
    ("torch_zip.pt", training_state),
    ("torch_stream.pt", training_state),
]


@pytest.mark.parametrize("name, expected", FILES, ids=[row[0] for row in FILES])
def test_a_sample_opens_with_its_weights_tied(name, expected):
    loaded = lucid.load(SAMPLES / name)
    assert_same(loaded, expected())
    model = loaded.get("model", loaded)
    model["embed.weight"].fill_(9)
    assert model["head.weight"].tolist() == [[9] * 3] * 2


def test_the_legacy_sample_opens():
    expected = collections.OrderedDict(
        [
            ("0.weight", lucid.tensor([[0, 0.25, 0.5], [0.75, 1, 1.25]])),
            ("0.bias", lucid.tensor([1, 1.25])),
            ("2.weight", lucid.tensor([[2, 2.25]])),
            ("2.bias", lucid.tensor([3.0])),
        ]
    )
    assert_same(lucid.load(SAMPLES / "legacy_mlp.lcd"), expected)


@pytest.mark.parametrize("path", ["sharded", "sharded/model.safetensors.index.json"])
def test_the_sharded_sample_opens(path):
    assert_same(lucid.load(SAMPLES / path), dict(weights()))


@pytest.mark.parametrize("name", [*(row[0] for row in FILES), "legacy_mlp.lcd"])
def test_the_format_is_told_from_the_content(name, tmp_path):
    expected = lucid.load(SAMPLES / name)
    for disguise in ("a.lcd", "a.pt", "a.safetensors", "a.json", "a"):
        assert_same(lucid.load(shutil.copy(SAMPLES / name, tmp_path / disguise)), expected)
    assert_same(loads((SAMPLES / name).read_bytes()), expected)
