"""PyTorch's names for Lucid: `import lucid.torch as torch`, or `python -m lucid.torch train.py`.

The tensors and modules are Lucid's own. A name is looked up first among the few spellings
that differ, which this package defines, and then in Lucid. Importing it makes "cuda" and "mps"
names for the "gpu" device throughout the process. `activate()` makes `import torch` give it.
"""

from typing import Any

from lucid._backend.devices import NAMES as _DEVICE_NAMES
from lucid._publishing import publish as _publish
from lucid.torch import _mirror
from lucid.torch._activation import activate as activate
from lucid.torch._version import Version as _Version

__version__ = _Version("2.13.0+lucid")  # the release whose API this follows, for scripts that check

_DEVICE_NAMES.update(cuda="gpu", mps="gpu")
_mirror.serve("lucid.torch", as_="torch")


def __getattr__(name: str) -> Any:
    value = globals()[name] = _mirror.resolve("torch", name)
    return value


def __dir__() -> list[str]:
    return _mirror.public_names("torch")


globals().update(_mirror.contents("torch"))
_publish("lucid.torch")
