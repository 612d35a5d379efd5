"""Making `import torch` mean Lucid, and deciding what `import torchvision` then means."""

from __future__ import annotations

import builtins
import functools
import importlib
import importlib.util
import os
import sys
from importlib.machinery import PathFinder
from pathlib import Path, PurePath
from typing import Any

import lucid
from lucid.torch._mirror import fall_back_on_real_torchvision, is_served, mirror, serve

#: Spawned workers inherit `sys.path` and little else. This folder's files activate them, and its
#: subfolder, which need not exist, tells them that the runner is in charge.
_STAND_INS = str(Path(__file__).with_name("_stand_ins"))
_RUNNER = str(Path(_STAND_INS, "runner"))


def activate() -> None:
    """Make `import torch` mean Lucid in this process and its data workers.

    `torchvision` is the real one if that is installed. If the real PyTorch is already imported,
    this raises, since the process would then hold two kinds of tensor.
    """
    if sys.modules.get("torch") not in (None, mirror("torch")):
        raise RuntimeError(
            "activate: the real PyTorch is already imported. Call lucid.torch.activate() before "
            "`import torch` and before any package that imports it. In a notebook, restart first."
        )
    if _STAND_INS not in sys.path:
        sys.path.insert(0, _STAND_INS)
    take_over()
    _choose_torchvision()


def activate_for_runner(position: int) -> None:
    """As `activate`, but the program's own files keep Lucid's torchvision for the names it has."""
    sys.path[position:position] = [_STAND_INS, _RUNNER]
    activate()


def take_over() -> None:
    """Answer for `torch` from now on. The files that `--install` writes call this by name."""
    if not is_served("torch"):
        serve("torch", as_="torch")
        # Packages parse this text, and write it into their configuration files.
        lucid.dtype.__repr__ = lambda self: f"torch.{self.name}"  # type: ignore[method-assign]
        sys.meta_path.insert(0, _Metadata)
        # transformers would fetch kernels that are compiled against PyTorch.
        os.environ.setdefault("USE_HUB_KERNELS", "0")
    sys.modules["torch"] = sys.modules["lucid.torch"]


def answer(name: str) -> None:
    """Finish the import of a file in the stand-ins' folder, as a spawned worker begins it."""
    del sys.modules[name]
    activate()
    importlib.import_module(name)


class _Metadata:
    """Tells `importlib.metadata` that this release of `torch` is installed."""

    @staticmethod
    def find_spec(*args: Any) -> None:
        return None

    @staticmethod
    def find_distributions(context: Any = None) -> list[Any]:
        from lucid.torch._installing import InMemory

        name = getattr(context, "name", None)
        searches_everywhere = getattr(context, "path", sys.path) is sys.path
        return [InMemory()] if searches_everywhere and name in (None, "torch") else []


@functools.cache
def _choose_torchvision() -> None:
    if _RealTorchvision.find_spec("torchvision") is None:
        serve("torchvision", as_="torchvision")
        importlib.util.find_spec = functools.partial(_probe, importlib.util.find_spec)
        return
    sys.meta_path.insert(0, _RealTorchvision)
    if _RUNNER in sys.path:
        fall_back_on_real_torchvision()
        builtins.__import__ = functools.partial(_import, builtins.__import__)


def _probe(find_spec: Any, name: str, package: str | None = None) -> Any:
    """Tell those who only ask that torchvision is not installed, which is true."""
    return None if name.partition(".")[0] == "torchvision" else find_spec(name, package)


class _RealTorchvision:
    """Looks past the stand-ins' folder."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
        if name != "torchvision":
            return None
        spec = PathFinder.find_spec(name, [entry for entry in sys.path if entry != _STAND_INS])
        return spec if spec and spec.origin else None


def _import(
    plain: Any, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (),
    level: int = 0,
) -> Any:  # fmt: skip
    """Give Lucid's torchvision to the program's own files, and the real one to packages."""
    if level or not f"{name}.".startswith("torchvision.") or not _is_the_programs(globals or {}):
        return plain(name, globals, locals, fromlist, level)
    if mirror(name) is None:
        real = plain(name, globals, locals, fromlist, level)
        return real if fromlist else mirror("torchvision")
    own = name.replace("torchvision", "lucid.torch.vision", 1)
    module = plain(own, globals, locals, fromlist, level)
    return module if fromlist else mirror("torchvision")


def _is_the_programs(names: dict[str, Any]) -> bool:
    name, folders = names.get("__name__", ""), PurePath(names.get("__file__") or "").parts
    if name in ("__main__", "__mp_main__"):
        return True
    is_installed = "site-packages" in folders or "dist-packages" in folders
    return bool(folders) and not (is_installed or name.partition(".")[0] == "torchvision")
