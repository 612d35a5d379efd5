"""These tests need the environment that `tools/test_packages.sh` makes, and run only there."""

import os

collect_ignore_glob = [] if "PYTORCH_RESULTS" in os.environ else ["*.py"]
