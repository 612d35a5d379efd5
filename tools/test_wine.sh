#!/bin/bash
# Cross-compile the extension for Windows with Clang. Then, under Wine, run the kernels' tests and
# train the classifier. Needs micromamba, cmake, ninja, and Debian's wine, wine64, clang, lld and
# g++-mingw-w64-x86-64-posix. The first run unpacks Python for Windows under build/wine.
# Arguments replace pytest's default ones. SETS="avx2 baseline" builds only those kernels.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/stage.sh
work=$PWD/build/wine
root=$work/root
target=x86_64-w64-mingw32
# Clang 14 does not find Debian's C++ library for that target by itself.
gcc=$(dirname "$($target-g++-posix -print-libgcc-file-name)")
compile="-isystem $gcc/include/c++ -isystem $gcc/include/c++/$target"
link="-fuse-ld=lld -L$gcc"
# NumPy needs more of the C library than Wine 8's own has, so use the one that comes with Python.
export WINEPREFIX=$work/prefix WINEDEBUG=-all WINEDLLOVERRIDES="ucrtbase=n,b;winedbg.exe=d"

if [ ! -x "$work/python" ]; then
    rm -rf "$root" "$WINEPREFIX"
    # Later versions of Python call a function that Wine 8 lacks.
    micromamba create -q -y -p "$root" --platform win-64 -c conda-forge python=3.11
    "${PYTHON:-python}" -m pip install --quiet --no-compile --target "$root/Lib/site-packages" \
        --python-version 3.11 --only-binary :all: --platform win_amd64 \
        numpy safetensors ml_dtypes tqdm pytest colorama scikit-learn mmh3 tzdata
    # The tests use safetensors, which needs this function, which Wine 8 also lacks.
    $target-gcc-posix -shared -x c - -o "$root/bcryptprimitives.dll" <<'END'
#include <windows.h>
#include <ntsecapi.h>
__declspec(dllexport) BOOL ProcessPrng(BYTE* data, SIZE_T size) { return RtlGenRandom(data, size); }
END
    wine winecfg -v win10
    # Python cannot start there if its output is a file.
    printf '#!/bin/bash\nset -o pipefail\nwine "%s" "$@" </dev/null 2>&1 | cat\n' \
        "$root/python.exe" > "$work/python"
    chmod +x "$work/python"
fi

build_and_stage wine -DCMAKE_SYSTEM_NAME=Windows -DCMAKE_CXX_COMPILER="${CXX:-clang++}" \
    -DCMAKE_CXX_COMPILER_TARGET=$target -DCMAKE_RC_COMPILER=$target-windres \
    -DCMAKE_CXX_FLAGS="$compile" -DCMAKE_EXE_LINKER_FLAGS="$link" -DCMAKE_MODULE_LINKER_FLAGS="$link" \
    -DPython_EXECUTABLE="$work/python" -DPython_INCLUDE_DIR="$root/include" \
    -DPython_LIBRARY="$root/libs/python311.lib" \
    -DPython_NumPy_INCLUDE_DIR="$root/Lib/site-packages/numpy/_core/include"
PYTHONPATH=$(winepath --windows "$PWD")
"$work/python" -c "import lucid._native._C; lucid.show_config()"  # the tests would skip without it
[ $# -gt 0 ] || set -- tests/native tests/test_config.py tests/test_exit.py tests/serialization
"$work/python" -m pytest -q "$@"
"$work/python" examples/train_classifier.py
