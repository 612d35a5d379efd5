"""Seeded mutations of every sample: each must load or raise `LoadError`, and nothing else.

LUCID_FUZZ_ROUNDS makes the run longer.
"""

import contextlib
import io
import json
import random
import zipfile

import pytest
from serialization.support import (
    ROUNDS,
    SAMPLES,
    assert_same,
    join,
    loads,
    mutate_bytes,
    mutate_tree,
    split,
)

import lucid

pytestmark = pytest.mark.filterwarnings("ignore:load. Lucid runs no code")  # a name has mutated


def rounds(name):
    rng = random.Random(name)
    return [rng] * ROUNDS


@pytest.mark.parametrize("name", ["flat_v1.safetensors", "nested_v1.safetensors"])
def test_lucids_own_files_load_unchanged_or_not_at_all(name):
    data = (SAMPLES / name).read_bytes()
    expected = loads(data)
    for rng in rounds(name):
        with contextlib.suppress(lucid.LoadError):
            assert_same(loads(mutate_bytes(data, rng)), expected)


@pytest.mark.parametrize("name", ["torch_zip.pt", "torch_stream.pt", "legacy_mlp.lcd"])
def test_other_files(name):
    data = (SAMPLES / name).read_bytes()
    for rng in rounds(name):
        with contextlib.suppress(lucid.LoadError):
            loads(mutate_bytes(data, rng), verify=rng.random() < 0.5)


def test_the_pickle_inside_a_valid_zip():
    with zipfile.ZipFile(SAMPLES / "torch_zip.pt") as archive:
        records = {name: archive.read(name) for name in archive.namelist()}
    for rng in rounds("inside"):
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as archive:
            for name, data in records.items():
                archive.writestr(name, mutate_bytes(data, rng) if name.endswith(".pkl") else data)
        with contextlib.suppress(lucid.LoadError):
            loads(file.getvalue())


@pytest.mark.parametrize("part", ["header", "structure"])
def test_valid_json_with_wrong_contents(part):
    data = (SAMPLES / "nested_v1.safetensors").read_bytes()
    for rng in rounds(part):
        header, body = split(data)
        metadata = header["__metadata__"]
        if part == "header":
            mutate_tree(header, rng)
        else:
            tree = json.loads(metadata["lucid.structure"])
            metadata["lucid.structure"] = json.dumps(mutate_tree(tree, rng))
        with contextlib.suppress(lucid.LoadError):
            loads(join(header, body), verify=False)


def test_the_index_of_shards(tmp_path):
    for path in (SAMPLES / "sharded").iterdir():
        (tmp_path / path.name).write_bytes(path.read_bytes())
    index = tmp_path / "model.safetensors.index.json"
    data = index.read_bytes()
    for rng in rounds("index"):
        valid = json.dumps(mutate_tree(json.loads(data), rng)).encode()
        index.write_bytes(rng.choice([valid, mutate_bytes(data, rng)]))
        with contextlib.suppress(lucid.LoadError):
            lucid.load(tmp_path)
