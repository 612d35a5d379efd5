"""The scripts in tests/compat/scripts run under both libraries, and give the same losses."""

import contextlib
import io
import runpy
import sys

import pytest
import torch
from compat.support import ERROR_BELOW, SCRIPTS, on_lucid, printed
from numpy.testing import assert_allclose
from parity import with_torchvision  # noqa: F401


@pytest.fixture
def on_pytorch(monkeypatch):
    def run(script, *arguments, folder):
        monkeypatch.setattr(sys, "argv", [str(script), *arguments])
        with contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()) as output:
            runpy.run_path(str(script), run_name="__main__")
        return output.getvalue()

    # Importing PyTorch's test databases, as other tests do, forbids setting `cudnn.benchmark`.
    with torch.backends.__allow_nonbracketed_mutation():
        yield run
    torch.set_default_dtype(torch.float32)
    torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize("name", ERROR_BELOW)
def test_both_libraries_learn_alike(name, on_pytorch, tmp_path_factory):
    script = SCRIPTS / f"{name}.py"
    theirs = on_pytorch(script, folder=tmp_path_factory.mktemp("pytorch"))
    ours = on_lucid(script, folder=tmp_path_factory.mktemp("lucid")).stdout
    assert max(printed(theirs + ours, "error")) < ERROR_BELOW[name]
    # All but the CNN draw their weights and data from NumPy, and print their losses.
    assert_allclose(printed(ours, "loss")[:5], printed(theirs, "loss")[:5], rtol=1e-3)


def test_lucid_resumes_a_run_that_pytorch_began(on_pytorch, tmp_path_factory):
    script, folder = SCRIPTS / "gpt.py", tmp_path_factory.mktemp("shared")
    whole = on_pytorch(script, "--steps", "8", folder=tmp_path_factory.mktemp("whole"))
    on_pytorch(script, "--steps", "3", folder=folder)
    rest = on_lucid(script, "--steps", "8", folder=folder).stdout
    assert_allclose(printed(rest, "loss"), printed(whole, "loss")[3:], rtol=1e-3)
