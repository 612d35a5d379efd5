"""Running the PyTorch-style scripts in `scripts/`.

Each prints lines of "loss X" and, last, "error X", where 0 is perfect and 1 is untrained.
"""

import os
import subprocess
import sys
from pathlib import Path

SCRIPTS = Path(__file__).with_name("scripts")
ERROR_BELOW = {"cnn": 0.1, "wgan_gp": 0.5, "lstm_language_model": 0.3, "gpt": 0.3, "pinn": 0.01}


def on_lucid(*arguments, folder, device="cpu", check=True):
    """Run `python -m lucid.torch`. Asking MLX for no valid device makes "cuda" unavailable."""
    environment = os.environ if device == "gpu" else os.environ | {"LUCID_MLX_DEVICE": "none"}
    command = [sys.executable, "-m", "lucid.torch", *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert not (check and done.returncode), done.stderr
    return done


def printed(output, label):
    return [float(line.split()[1]) for line in output.splitlines() if line.startswith(label)]
