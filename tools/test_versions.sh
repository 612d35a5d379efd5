#!/bin/bash
# Build a copy of Lucid under build/, and run the tests on other versions of what it depends on.
#
#   tools/test_versions.sh newest   Python 3.14, and the latest release of every package
#   tools/test_versions.sh oldest   the least Python and packages that pyproject.toml allows
#
# Needs cmake, ninja and uv, and micromamba if that Python is not on the PATH. Further arguments
# replace pytest's default ones. SETS="avx2 baseline" builds only those kernels.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/stage.sh
case ${1:-} in
    newest) version=3.14 ;;
    oldest) version=$(sed -n 's/^requires-python = ">=\(.*\)"/\1/p' pyproject.toml) ;;
    *) echo "usage: $0 newest|oldest [pytest's arguments]" >&2 && exit 2 ;;
esac
name=$1 work=$PWD/build/$1
shift
python=$work/venv/bin/python

if [ ! -x "$python" ]; then
    base=python$version
    if ! $base -c "" 2>/dev/null; then
        micromamba create -q -y -p "$work/base" -c conda-forge "python=$version"
        base=$work/base/bin/python
    fi
    "$base" -m venv --without-pip "$work/venv"
fi
: > "$work/pins.txt"
if [ "$name" = oldest ]; then
    grep -oE '"[A-Za-z0-9_-]+>=[0-9.]+' pyproject.toml | sed 's/"//; s/>=/==/' > "$work/pins.txt"
fi
install=(uv pip install --quiet --python "$python" --upgrade --constraint "$work/pins.txt")

"${install[@]}" numpy
build_and_stage "$name" -DPython_EXECUTABLE="$python"
SKBUILD_WHEEL_CMAKE=false "${install[@]}" --editable ".[${EXTRAS:-test}]"
"$python" -c "import lucid._native._C; lucid.show_config()"  # the tests would skip without it
[ $# -gt 0 ] || set -- -n auto --ignore tests/parity
"$python" -m pytest -q "$@"
