"""Lucid as the `torch` distribution of a whole environment: `--install` and `--uninstall`."""

from __future__ import annotations

import base64
import hashlib
import importlib.metadata
import os
import shutil
import sys
import sysconfig
from pathlib import Path
from typing import Any

from lucid.torch import __version__

_INFO = f"torch-{__version__}.dist-info"
_MODULE = "torch/__init__.py"
_FILES = {
    _MODULE: (
        '"""Lucid, in place of PyTorch. `python -m lucid.torch --uninstall` removes this."""\n\n'
        "from lucid.torch._activation import take_over\n\n"
        "take_over()\n"
    ),
    f"{_INFO}/INSTALLER": "lucid\n",
    f"{_INFO}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    f"{_INFO}/top_level.txt": "torch\n",
    f"{_INFO}/METADATA": (
        f"Metadata-Version: 2.1\nName: torch\nVersion: {__version__}\n"
        "Summary: Lucid, in place of PyTorch\n"
        # Packages count on PyTorch to bring these. pip adds them with the first such package.
        "Requires-Dist: filelock\nRequires-Dist: jinja2\nRequires-Dist: typing-extensions\n"
    ),
}


class InMemory(importlib.metadata.Distribution):
    """What `install` would write, for a process that only calls `activate`."""

    def read_text(self, filename: str) -> str | None:
        return _FILES.get(f"{_INFO}/{filename}")

    def locate_file(self, path: Any) -> Any:
        return Path(__file__).parent.parent / path


class Refused(Exception):
    """The environment is left as it was."""


def _site() -> Path:
    if sys.prefix == sys.base_prefix and not Path(sys.prefix, "conda-meta").is_dir():
        raise Refused(
            "this Python is in no virtual or conda environment. Make one, or use "
            "`python -m lucid.torch SCRIPT` or lucid.torch.activate(), which install nothing."
        )
    return Path(sysconfig.get_path("purelib"))


def _is_ours(module: Path) -> bool:
    return module.is_file() and b"lucid.torch._activation" in module.read_bytes()


def _records(site: Path) -> list[Path]:
    return list(site.glob("torch-*+lucid.dist-info"))


def install() -> str:
    """Write the files, and return what to tell the user."""
    site = _site()
    for found in importlib.metadata.distributions(name="torch"):
        if not found.version.endswith("+lucid"):
            raise Refused(
                f"PyTorch {found.version} is installed in {found.locate_file('')}. "
                "Uninstall it first, or use another environment."
            )
    others = [*site.glob("torch.py"), *site.glob("torch/*.py")]
    if others := [path for path in others if not _is_ours(path)]:
        raise Refused(f"{others[0]} is in the way, and is not Lucid's.")
    _remove(site)
    record = "".join(f"{name},{_checksum(text.encode())}\n" for name, text in _FILES.items())
    try:
        for name, text in {f"{_INFO}/RECORD": f"{record}{_INFO}/RECORD,,\n", **_FILES}.items():
            (site / name).parent.mkdir(exist_ok=True)
            (site / name).write_bytes(text.encode())
    except OSError:
        _remove(site)
        raise
    return f"Installed torch {__version__} in {site}: `import torch` now means Lucid."


def uninstall() -> str:
    """Remove what `install` wrote, and return what to tell the user."""
    site = _site()
    if not (_records(site) or _is_ours(site / _MODULE)):
        return f"Lucid is not installed as torch in {site}, so nothing was removed."
    _remove(site)
    return f"Removed Lucid's torch from {site}."


def _checksum(data: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=")
    return f"sha256={digest.decode()},{len(data)}"


def _remove(site: Path) -> None:
    """Leave the module alone if the real PyTorch has been written over it."""
    if _is_ours(module := site / _MODULE):
        for path in (module, *module.parent.glob("__pycache__/__init__.*.pyc")):
            path.unlink()
        for folder in (module.with_name("__pycache__"), module.parent):
            if folder.is_dir() and not os.listdir(folder):
                folder.rmdir()
    for folder in _records(site):
        shutil.rmtree(folder)
