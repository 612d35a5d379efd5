#!/bin/bash
# Compile every source for Apple silicon with Clang and libc++, on any machine. Nothing is linked.
# $ZIG is a Python that has the ziglang package, and $PYTHON one that has NumPy.
set -euo pipefail
cd "$(dirname "$0")/.."
src=lucid/_native/src
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

zig=$("${ZIG:-python}" -c "import ziglang; print(ziglang.__path__[0])")
ask() { "${PYTHON:-python}" -c "import numpy, sysconfig; print($1)"; }
# This machine's headers for Python and NumPy stand in for a Mac's.
cp -RL "$(ask 'sysconfig.get_path("include")')" "$work/python"
cp "$(ask 'sysconfig.get_config_h_filename()')" "$work/python"
echo '#include <machine/endian.h>' > "$work/python/endian.h"

clang=("$zig/zig" clang --target=arm64-apple-macos11 -std=c++20 -nostdinc -I "$src"
    -Wall -Wextra -Wno-missing-field-initializers)
for folder in "$zig"/lib/{libcxx/include,libcxxabi/include,include} \
    "$zig"/lib/libc/include/{aarch64-macos.11-none,any-macos.11-any,any-macos-any} \
    "$work/python" "$(ask 'numpy.get_include()')"; do
    clang+=(-isystem "$folder")
done

# compile HEADER FIND_ARGUMENTS...: the header is read once for all the sources that are found.
compile() {
    "${clang[@]}" -x c++-header -fpch-instantiate-templates "$1" -o "$work/header.pch"
    find $src -name '*.cpp' "${@:2}" -print0 | xargs -0 -n 1 -P "${JOBS:-$(getconf _NPROCESSORS_ONLN)}" \
        "${clang[@]}" -include-pch "$work/header.pch" -c -o /dev/null
}
printf '#include "core/simd.h"\n' > "$work/kernels.h"
printf '#include <%s>\n' algorithm array atomic optional string_view tuple vector >> "$work/kernels.h"
printf '#include "abi.h"\n' > "$work/host.h"
compile "$work/kernels.h" -not -path "$src/host/*"
compile "$work/host.h" -path "$src/host/*"
echo "$(find $src -name '*.cpp' | wc -l) sources compile for arm64 macOS"
