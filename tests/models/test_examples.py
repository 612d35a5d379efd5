"""The examples that go with `lucid.models`, on tiny inputs."""

import runpy
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pytest

import lucid

EXAMPLES = Path(__file__).parents[2] / "examples"
TEXT = "Déjà vu,\n“again”.\n"


def example(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def run(monkeypatch, name, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    example(name)["main"]()


@pytest.mark.parametrize(
    "data, encoding",
    [
        *((TEXT.encode(name), None) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-32")),
        (TEXT.encode("utf-16-le"), None),
        (TEXT.replace("\n", "\r\n").encode(), None),
        (TEXT.replace("\n", "\r").encode(), None),
        (unicodedata.normalize("NFD", TEXT).encode(), None),
        (TEXT.encode("cp1252"), "cp1252"),
    ],
)
def test_text_reads_the_same_however_it_was_saved(data, encoding, tmp_path):
    (tmp_path / "text").write_bytes(data)
    assert example("train_char_gpt")["read_text"](tmp_path / "text", encoding) == TEXT


@pytest.mark.parametrize(
    "data, message", [("a\né".encode("cp1252"), "line 2"), (b"%PDF\0\0", "NUL")]
)
def test_what_is_not_unicode_text_is_not_guessed_at(data, message, tmp_path):
    (tmp_path / "text").write_bytes(data)
    with pytest.raises(ValueError, match=f"{message}.*--encoding"):
        example("train_char_gpt")["read_text"](tmp_path / "text")


def test_the_character_gpt_learns(tmp_path, monkeypatch):
    text, out = tmp_path / "text", tmp_path / "out"
    text.write_text("abcd" * 700)
    run(monkeypatch, "train_char_gpt", text, "--steps", 30, "--batch-size", 1, "--out", out)
    saved = lucid.load(out)
    model = lucid.models.GPT2(**saved["config"]).eval()
    model.load_state_dict(saved["model"])
    assert saved["alphabet"] == "abcd"
    assert model.generate(lucid.tensor([[0, 1]]), 4).tolist() == [[0, 1, 2, 3, 0, 1]]


def test_fine_tuning_saves_a_model_for_the_new_classes(tmp_path, monkeypatch, rng):
    image = pytest.importorskip("PIL.Image")
    for name in ("cats", "dogs"):
        (folder := tmp_path / "photos" / name).mkdir(parents=True)
        for index in range(5):
            image.fromarray(rng.integers(256, size=(9, 9, 3), dtype=np.uint8)).save(
                folder / f"{index}.png"
            )
    small = lucid.models.ResNet((1, 1, 1, 1), width=2)
    before = small.conv1.weight.tolist()
    monkeypatch.setattr(lucid.models, "from_pretrained", lambda name: small)
    # Of the 8 training photos, batches of 7 would leave one, which batch norm cannot take.
    options = "--epochs", 1, "--size", 16, "--batch-size", 7, "--out", tmp_path / "out"
    run(monkeypatch, "finetune_resnet", tmp_path / "photos", *options)
    saved = lucid.load(tmp_path / "out")
    assert saved["classes"] == ["cats", "dogs"] and saved["model"]["fc.weight"].shape == (2, 16)
    assert saved["model"]["conv1.weight"].tolist() != before
