"""Run an unchanged PyTorch script on Lucid.

usage: python -m lucid.torch SCRIPT [ARGS...]
       python -m lucid.torch -m MODULE [ARGS...]
       python -m lucid.torch --install      make `import torch` mean Lucid in this environment
       python -m lucid.torch --uninstall    undo that
"""

import os
import runpy
import sys

from lucid import Tensor
from lucid.distributed._launch import export_torchrun_variables
from lucid.torch._activation import activate_for_runner
from lucid.torch._sources import lacks


def main(arguments: list[str]) -> None:
    export_torchrun_variables()
    match arguments:
        case ["-h" | "--help", *_]:
            print(__doc__)
        case ["--install" | "--uninstall" as option]:
            from lucid.torch._installing import Refused, install, uninstall

            try:
                print(install() if option == "--install" else uninstall())
            except (Refused, OSError) as error:
                sys.exit(f"python -m lucid.torch {option}: {error}")
        case ["-m", module, *rest]:
            activate_for_runner(0)
            sys.argv[:] = [module, *rest]
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case [script, *_] if not script.startswith("-"):
            if not os.path.exists(script):
                sys.exit(f"python -m lucid.torch: there is no script {script!r}")
            if not sys.flags.safe_path:  # as `python SCRIPT` does, in place of the current folder
                sys.path[0] = os.path.dirname(os.path.realpath(script))
            activate_for_runner(0 if sys.flags.safe_path else 1)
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
