"""What `import lucid` loads, and what it makes public."""

import importlib
import pkgutil
import subprocess
import sys

import pytest

import lucid

PUBLIC_MODULES = [
    "lucid",
    *(
        module.name
        for module in pkgutil.walk_packages(lucid.__path__, "lucid.")
        if "._" not in module.name and not module.name.startswith("lucid.torch.")
    ),
]


def test_training_imports_nothing_heavy():
    code = "import sys, lucid, lucid.nn, lucid.optim; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    heavy = {"ml_dtypes", "mlx", "scipy", "torch", "tqdm", "safetensors", "PIL", "mpi4py"}
    assert not heavy & set(done.stdout.split())


@pytest.mark.parametrize("name", PUBLIC_MODULES)
def test_every_public_name_exists_once(name):
    module = importlib.import_module(name)
    assert len(set(module.__all__)) == len(module.__all__)
    assert [name for name in module.__all__ if not hasattr(module, name)] == []
