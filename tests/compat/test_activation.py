"""`activate()`, `--install`, and what `torchvision` means under each."""

import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

import lucid

RUNNER = ("-m", "lucid.torch")


def run(*arguments, python=sys.executable, path=(), cwd=None):
    folders = [*path, Path(lucid.__file__).parent.parent, sysconfig.get_path("purelib")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders))}
    command = [python, *map(str, arguments)]
    done = subprocess.run(command, env=environment, cwd=cwd, capture_output=True, text=True)
    return done.stdout.strip() if done.returncode == 0 else f"failed: {done.stderr}"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.fixture
def packages(tmp_path):
    """A PyTorch that must stay unused, a torchvision, and a package that uses both."""
    files = {
        "torch/__init__.py": "",
        "torchvision/__init__.py": "from torchvision import models, ops",
        "torchvision/models.py": "resnet18 = alexnet = 'real'",
        "torchvision/ops.py": "import torch; made = torch.ones(1)",
        "library.py": "from torchvision.models import resnet18",
    }
    return write(tmp_path / "site-packages", files)


def test_activate_reaches_metadata_and_spawned_workers(packages, tmp_path):
    script = """
import importlib.metadata, importlib.util, multiprocessing, lucid.torch
def work():
    import torchvision, torch
    print(torch.nn.__name__, torchvision.ops.made.dtype, torchvision.models.resnet18)
if __name__ == "__main__":
    lucid.torch.activate(), lucid.torch.activate()
    print(importlib.metadata.version("torch"), importlib.util.find_spec("torch.no"), flush=True)
    multiprocessing.get_context("spawn").Process(target=work).start()
"""
    found = run(write(tmp_path, {"main.py": script}) / "main.py", path=[packages])
    assert found == "2.13.0+lucid None\ntorch.nn torch.float32 real"


def test_activate_refuses_after_the_real_import(packages):
    found = run("-c", "import torch, lucid.torch; lucid.torch.activate()", path=[packages])
    assert "real PyTorch is already imported" in found


def test_the_runner_adds_the_real_torchvision_to_its_own(packages, tmp_path):
    script = """
import torchvision.ops, library
from torchvision.models import alexnet, resnet18
print(callable(resnet18), callable(torchvision.models.resnet18), alexnet, library.resnet18)
print(torchvision.ops.made)
"""
    found = run(*RUNNER, write(tmp_path, {"main.py": script}) / "main.py", path=[packages])
    assert found == "True True real real\ntensor([1.])"


def test_lucids_torchvision_does_not_pass_for_an_installed_one(tmp_path):
    script = """
import importlib.metadata, importlib.util
before = importlib.util.find_spec("torchvision")
from torchvision import transforms
print(before, importlib.util.find_spec("torchvision"))
print(*importlib.metadata.distributions(name="torchvision"))
"""
    assert run(*RUNNER, write(tmp_path, {"main.py": script}) / "main.py") == "None None"


@pytest.fixture
def environment(tmp_path):
    venv.create(tmp_path / "env", symlinks=os.name != "nt")
    paths = sysconfig.get_paths("venv", {"base": tmp_path / "env", "platbase": tmp_path / "env"})
    return Path(paths["scripts"], Path(sys.executable).name), Path(paths["purelib"])


def test_install_and_uninstall(environment):
    python, site = environment
    assert "Installed" in run(*RUNNER, "--install", python=python)
    written = {path.relative_to(site).as_posix() for path in site.rglob("*") if path.is_file()}
    record = (site / "torch-2.13.0+lucid.dist-info/RECORD").read_text()
    assert written == {line.split(",")[0] for line in record.splitlines()}
    code = "import torch.nn as nn, importlib.metadata as m; print(nn.ReLU, m.version('torch'))"
    assert run("-c", code, python=python) == "<class 'lucid.nn.ReLU'> 2.13.0+lucid"
    assert "Removed" in run(*RUNNER, "--uninstall", python=python) and not os.listdir(site)


@pytest.mark.parametrize(
    "files, message",
    [
        ({"torch-2.9.0.dist-info/METADATA": "Name: torch\nVersion: 2.9.0"}, "PyTorch 2.9.0 is"),
        ({"torch/__init__.py": "mine"}, "is not Lucid's"),
    ],
)
def test_another_torch_is_left_alone(environment, files, message):
    python, site = environment
    write(site, files)
    assert message in run(*RUNNER, "--install", python=python)
    assert "nothing was removed" in run(*RUNNER, "--uninstall", python=python)
    assert {name: (site / name).read_text() for name in files} == files


def test_install_needs_an_environment(monkeypatch, tmp_path):
    from lucid.torch import _installing

    for name in ("prefix", "base_prefix"):
        monkeypatch.setattr(sys, name, str(tmp_path))
    monkeypatch.setattr(sysconfig, "get_path", lambda name: tmp_path)
    with pytest.raises(_installing.Refused, match="no virtual or conda environment"):
        _installing.install()
