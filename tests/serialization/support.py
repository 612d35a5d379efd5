"""Comparing nested values exactly, taking safetensors files apart, and damaging files."""

import argparse
import collections
import io
import json
import os
import pathlib
import types

import numpy as np

import lucid

SAMPLES = pathlib.Path(__file__).with_name("samples")
ROUNDS = int(os.environ.get("LUCID_FUZZ_ROUNDS", "400"))
ODD_VALUES = [None, True, -1, 0, 2**63, 10**30, 1.5, "", "tensor", "steps", [], [[]], {}, [1, 2]]


def assert_same(got, expected):
    assert type(got) is type(expected)
    if isinstance(expected, lucid.Tensor):
        assert (got.dtype, got.device) == (expected.dtype, expected.device)
        assert got.requires_grad == expected.requires_grad
        assert_same(np.asarray(got), np.asarray(expected))
    elif isinstance(expected, np.ndarray | np.generic):
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        assert got.tobytes() == expected.tobytes()
    elif isinstance(expected, dict):
        assert_same(list(got.items()), list(expected.items()))
    elif isinstance(expected, list | tuple | collections.deque):
        for pair in zip(got, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, argparse.Namespace | types.SimpleNamespace):
        assert_same(vars(got), vars(expected))
    elif isinstance(expected, float | complex):
        assert repr(got) == repr(expected)
    else:
        assert got == expected


def dumps(obj):
    file = io.BytesIO()
    lucid.save(obj, file)
    return file.getvalue()


def loads(data, **options):
    return lucid.load(io.BytesIO(data), **options)


def split(data):
    length = int.from_bytes(data[:8], "little")
    return json.loads(data[8 : 8 + length]), data[8 + length :]


def join(header, body=b""):
    text = (header if isinstance(header, str) else json.dumps(header)).encode()
    return len(text).to_bytes(8, "little") + text + body


def mutate_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at, other = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        length = rng.choice([1, 1, 1, 2, 4, 8, 40])
        match rng.randrange(10):
            case 0:
                del data[at:]
            case 1:
                del data[at : at + length]
            case 2:
                data[at:at] = data[other : other + length]
            case 3:
                data[at : at + length] = data[other : other + length]
            case 4:
                data[at : at + length] = b"\xff" * length
            case _:
                data[at : at + 1] = rng.randbytes(1)
    return bytes(data)


def mutate_tree(tree, rng):
    """Replace or remove one part of a JSON value, which stays valid JSON."""
    places, todo = [], [tree]
    for node in todo:
        keys = node if isinstance(node, dict) else range(len(node))
        places += [(node, key) for key in keys]
        todo += [node[key] for key in keys if isinstance(node[key], dict | list)]
    (node, key), (donor, donor_key) = rng.choice(places), rng.choice(places)
    node[key] = json.loads(json.dumps(rng.choice([rng.choice(ODD_VALUES), donor[donor_key]])))
    if rng.random() < 0.2:
        del node[key]
    return tree
