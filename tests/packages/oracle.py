"""Run the cases on PyTorch, and keep their results in the folder `$PYTORCH_RESULTS`."""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from support import all_cases, as_arrays

if __name__ == "__main__":
    assert "lucid" not in torch.__version__
    from parity import with_torchvision  # noqa: F401

    cases = all_cases()
    for name in sys.argv[1:] or cases:
        with tempfile.TemporaryDirectory() as folder:
            results = as_arrays(cases[name][0](Path(folder)))
        np.savez(Path(os.environ["PYTORCH_RESULTS"], name), **results)
