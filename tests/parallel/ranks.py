"""What each rank runs: `python -m parallel.ranks MODULE...`."""

import importlib
import sys

from parallel.launching import run_checks

if __name__ == "__main__":
    run_checks(*(importlib.import_module(f"parallel.{name}") for name in sys.argv[1:]))
