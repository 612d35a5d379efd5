"""examples/train_classifier.py, run as a user runs it."""

import re
import runpy
import sys
from pathlib import Path

import pytest

import lucid

EXAMPLE = Path(__file__).parents[2] / "examples" / "train_classifier.py"


@pytest.fixture
def run(monkeypatch, tmp_path):
    def run(*arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [str(EXAMPLE), *arguments])
        runpy.run_path(str(EXAMPLE), run_name="__main__")

    return run


def test_it_learns_the_digits_and_predicts_from_the_reloaded_file(run, capsys):
    run()
    output, progress = capsys.readouterr()
    assert float(re.search(r"test accuracy: ([\d.]+)% of 359", output)[1]) >= 97
    predicted, actual = (re.findall(r"\d", line) for line in output.splitlines()[-2:])
    assert len(actual) == 8 and sum(map(str.__eq__, predicted, actual)) >= 7
    assert "100%" in progress and "0.0.weight" in lucid.load("classifier.safetensors")


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["--checkpoint", "absent/model"], "no folder 'absent'"),
        (["--fashion-mnist", "absent"], "--download"),
        (["--download"], "needs --fashion-mnist"),
        (["--epochs", "0"], "at least 1"),
    ],
)
def test_a_mistake_is_reported_before_training(arguments, message, run, capsys):
    with pytest.raises(SystemExit) as caught:
        run(*arguments)
    assert message in capsys.readouterr().err + str(caught.value)
