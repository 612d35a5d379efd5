#!/bin/bash
# Run tests/native under AddressSanitizer and UBSan. Needs GCC on Linux, cmake and ninja.
# Arguments replace pytest's default ones. SETS="avx2 baseline" builds only those kernels.
set -euo pipefail
cd "$(dirname "$0")/.."
python=$("${PYTHON:-python}" -c "import sys; print(sys.executable)")
source tools/stage.sh

build_and_stage sanitized -DLUCID_SANITIZE=ON -DPython_EXECUTABLE="$python"

# Python is not itself sanitized, so the runtimes must be loaded ahead of it. It also leaves
# memory unfreed at exit by design. --capture=sys lets a sanitizer's report reach the terminal.
library() { "${CXX:-c++}" -print-file-name="$1"; }
LD_PRELOAD="$(library libasan.so) $(library libstdc++.so)"
export LD_PRELOAD UBSAN_OPTIONS=print_stacktrace=1
export ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1
"$python" -c "import lucid._native._C"  # the tests would skip without it
"$python" -m pytest -q --capture=sys "${@:-tests/native}"
