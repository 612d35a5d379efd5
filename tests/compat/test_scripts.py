import subprocess
import sys

import pytest
from compat.support import ERROR_BELOW, SCRIPTS, on_lucid, printed


@pytest.mark.parametrize("name", ERROR_BELOW)
def test_an_unchanged_script_learns(name, tmp_path):
    output = on_lucid(SCRIPTS / f"{name}.py", folder=tmp_path).stdout
    assert printed(output, "error")[0] < ERROR_BELOW[name]


@pytest.mark.parametrize("name", ["cnn", "wgan_gp"])
def test_cuda_means_the_gpu(name, tmp_path):
    output = on_lucid(SCRIPTS / f"{name}.py", folder=tmp_path, device="gpu").stdout
    assert printed(output, "error")[0] < ERROR_BELOW[name]


def test_spawned_workers_find_the_same_torch(tmp_path):
    output = on_lucid(SCRIPTS / "cnn.py", "--start-method", "spawn", folder=tmp_path).stdout
    assert printed(output, "error")[0] < ERROR_BELOW["cnn"]


def test_a_resumed_script_carries_on_exactly(tmp_path):
    def losses(steps):
        return printed(
            on_lucid(SCRIPTS / "gpt.py", "--steps", steps, folder=tmp_path).stdout, "loss"
        )

    in_two_parts = losses(2) + losses(6)
    (tmp_path / "ckpt.pt").unlink()
    assert in_two_parts == losses(6) and len(in_two_parts) == 6


@pytest.mark.parametrize("command", [["project/main.py"], ["-m", "project.main"]])
def test_the_script_sees_what_python_would_give_it(command, tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project" / "sibling.py").write_text("import torch.nn.functional as F")
    (tmp_path / "project" / "main.py").write_text(
        "import importlib, sys, lucid, torchvision\n"
        "from torch.utils.data.distributed import DistributedSampler\n"
        "sibling = importlib.import_module('project.sibling' if __package__ else 'sibling')\n"
        "print(__name__, sys.argv[1:], sibling.F.relu is lucid.nn.functional.relu)\n"
        "sys.exit(3)\n"
    )
    done = on_lucid(*command, "--help", "-m", folder=tmp_path, check=False)
    assert (done.stdout, done.returncode) == ("__main__ ['--help', '-m'] True\n", 3), done.stderr


def test_a_missing_script(tmp_path):
    assert "no script 'a.py'" in on_lucid("a.py", folder=tmp_path, check=False).stderr


def test_multiprocessing_spawn_stops_the_rest_when_one_fails(tmp_path):
    (tmp_path / "main.py").write_text(
        "import time, torch.multiprocessing as mp\n"
        "def work(rank, code):\n"
        "    time.sleep(0 if rank else 600)\n"
        "    raise SystemExit(code)\n"
        "if __name__ == '__main__':\n"
        "    mp.spawn(work, args=(5,), nprocs=2)\n"
    )
    assert "process 1 ended with code 5" in on_lucid("main.py", folder=tmp_path, check=False).stderr


def test_a_missing_method_says_that_lucid_lacks_it(tmp_path):
    (tmp_path / "main.py").write_text("import torch\ntorch.eye(2).sparse_resize_()")
    message = "Lucid lacks Tensor.sparse_resize_. See docs/sparse.md"
    assert message in on_lucid("main.py", folder=tmp_path, check=False).stderr


def test_a_missing_name_is_not_sought_in_an_installed_pytorch(tmp_path):
    (tmp_path / "torch.py").write_text("print('imported')")
    command = [sys.executable, "-c", "from lucid.torch.nn import Nonesuch"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert not done.stdout and "Lucid lacks torch.nn.Nonesuch" in done.stderr
