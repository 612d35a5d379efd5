"""Signatures, as editors and type checkers see them."""

import inspect
import subprocess
import sys

import lucid


def test_functions_show_their_own_signatures():
    assert next(iter(inspect.signature(lucid.sum).parameters)) == "input"


def test_a_type_checker_understands_a_users_script(tmp_path, pytestconfig):
    values = [
        "lucid.sin(x)",
        "x.sum(1)",
        "x @ x + 1",
        "lucid.autograd.grad(x, x)",
        "F.relu(x)",
        "x[0]",
        "lucid.cat([x])",
    ]
    lines = ["import lucid", "import lucid.nn.functional as F", "x = lucid.ones(2, 2)"]
    (tmp_path / "user.py").write_text(
        "\n".join([*lines, *(f"reveal_type({v})" for v in values), "x.sum(dimm=1)"])
    )
    command = [sys.executable, "-m", "mypy", tmp_path / "user.py"]
    # From the project's folder, mypy reuses what `make lint` has learnt.
    report = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert report.stdout.count('.Tensor"') == len(values) and "dimm" in report.stdout, report.stdout
