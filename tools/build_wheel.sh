#!/bin/bash
# Build a source archive, and a wheel from it, under build/dist. Needs uv.
set -euo pipefail
cd "$(dirname "$0")/.."
rm -rf build/dist
mkdir -p build/dist
log=build/dist/build.log

# A failed compile still gives a wheel, for any platform, with the NumPy path alone.
if ! uv build --python "$(command -v python)" --out-dir build/dist >$log 2>&1 ||
    compgen -G 'build/dist/*-any.whl' >/dev/null; then
    cat $log
    echo "the extension did not build" >&2
    exit 1
fi
ls build/dist/*.whl
