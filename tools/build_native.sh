#!/bin/bash
# Build the extension in place, incrementally, for the `python` on PATH (or $PYTHON).
#
#   tools/build_native.sh           every instruction set
#   tools/build_native.sh avx512    only those named (avx512, avx2, baseline); others are removed
set -euo pipefail
cd "$(dirname "$0")/.."
build=build/native

if [ ! -f $build/build.ninja ]; then
    cmake -S . -B $build -G Ninja -DCMAKE_BUILD_TYPE=Release --log-level=WARNING \
        -DPython_EXECUTABLE="$(command -v "${PYTHON:-python}")" >/dev/null
fi
targets=(all)
libraries=("$build/_kernels_*.so")
if [ $# -gt 0 ]; then
    targets=(_C "${@/#/_kernels_}")
    libraries=("${@/#/$build/_kernels_}")
    libraries=("${libraries[@]/%/.so}")
fi
ninja -C $build --quiet -j "${JOBS:-$(getconf _NPROCESSORS_ONLN)}" "${targets[@]}"

# Unlink first: overwriting a library would crash the processes that have it loaded.
rm -f lucid/_native/*.so
# shellcheck disable=SC2068
cp $build/_C.*.so ${libraries[@]} lucid/_native/
