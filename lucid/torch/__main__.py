"""Run an unchanged PyTorch script on Lucid.

usage: python -m lucid.torch SCRIPT [ARGS...]
       python -m lucid.torch -m MODULE [ARGS...]
"""

import os
import runpy
import sys
from pathlib import Path

from lucid import Tensor
from lucid.distributed._launch import export_torchrun_variables
from lucid.torch._sources import lacks

# Its torch.py and torchvision.py come before any real ones. Spawned workers inherit `sys.path`.
_STAND_INS = str(Path(__file__).with_name("_stand_ins"))


def main(arguments: list[str]) -> None:
    export_torchrun_variables()
    match arguments:
        case ["-h" | "--help", *_]:
            print(__doc__)
        case ["-m", module, *rest]:
            sys.path.insert(0, _STAND_INS)
            sys.argv[:] = [module, *rest]
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case [script, *_] if not script.startswith("-"):
            if not os.path.exists(script):
                sys.exit(f"python -m lucid.torch: there is no script {script!r}")
            if not sys.flags.safe_path:  # as `python SCRIPT` does, in place of the current folder
                sys.path[0] = os.path.dirname(os.path.realpath(script))
            sys.path.insert(0 if sys.flags.safe_path else 1, _STAND_INS)
            sys.argv[:] = arguments
            runpy.run_path(os.path.abspath(script), run_name="__main__")
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except AttributeError as error:
        # Said here, since a `Tensor.__getattr__` would slow every attribute of every tensor.
        if isinstance(error.obj, Tensor) and not hasattr(type(error.obj), error.name or ""):
            error.add_note(lacks(f"Tensor.{error.name}"))
        raise
