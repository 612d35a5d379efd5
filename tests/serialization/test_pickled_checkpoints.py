"""Checkpoints that are pickles."""

import os
import pickle
from pathlib import Path

import pytest

import lucid


def test_a_legacy_checkpoint_loads():
    state = lucid.load(Path(__file__).with_name("samples") / "legacy_mlp.lcd")
    assert list(state) == ["0.weight", "0.bias", "2.weight", "2.bias"]
    assert state["0.weight"].tolist() == [[0, 0.25, 0.5], [0.75, 1, 1.25]]


def test_loading_runs_no_code(tmp_path):
    marker = tmp_path / "made"

    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(marker),)

    path = tmp_path / "model.lcd"
    path.write_bytes(pickle.dumps({"type": "dict", "format_version": 1.1, "content": Payload()}))
    with pytest.raises(Exception, match="mkdir"):
        lucid.load(path)
    assert not marker.exists()
