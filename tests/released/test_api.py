"""Every public name of an earlier release exists, and takes the calls that it took."""

import subprocess
import sys

from released import released_api


def test_released_names_hold():
    done = subprocess.run([sys.executable, released_api.__file__], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
