"""What each rank runs: `python -m distributed.ranks MODULE...`."""

import importlib
import sys

from distributed.launching import run_checks

if __name__ == "__main__":
    run_checks(*(importlib.import_module(f"distributed.{name}") for name in sys.argv[1:]))
