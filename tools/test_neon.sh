#!/bin/bash
# Cross-compile the extension for 64-bit ARM, and run tests/native on its NEON kernels under qemu.
# Needs Debian, with g++-aarch64-linux-gnu, qemu-user, cmake and ninja-build. The first run unpacks
# Debian's arm64 Python under build/neon, without root. Arguments replace pytest's default ones.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/stage.sh
work=$PWD/build/neon
root=$work/root

if [ ! -x "$work/python" ]; then
    mkdir -p "$work"/apt/{lists,archives}/partial "$root"
    touch "$work/apt/status"
    apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=1
        -o Dir::State="$work/apt" -o Dir::State::status="$work/apt/status" -o Dir::Cache="$work/apt")
    "${apt[@]}" update
    "${apt[@]}" install --download-only --no-install-recommends \
        python3-minimal libpython3-dev libstdc++6
    for package in "$work"/apt/archives/*.deb; do dpkg -x "$package" "$root"; done
    rm -r "$work/apt"
    version=$(readlink "$root/usr/bin/python3")
    "${PYTHON:-python}" -m pip install --quiet --target "$root/usr/lib/python3/dist-packages" \
        --python-version "${version#python}" --only-binary :all: \
        --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
        numpy ml_dtypes tqdm pytest
    printf '#!/bin/sh\nQEMU_LD_PREFIX="%s" exec qemu-aarch64 -cpu cortex-a72 "%s" "$@"\n' \
        "$root" "$root/usr/bin/python3" > "$work/python"
    chmod +x "$work/python"
fi

build_and_stage neon -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ \
    -DCMAKE_CXX_FLAGS="-idirafter $root/usr/include" -DPython_EXECUTABLE="$work/python"
"$work/python" -c "import lucid._native._C"  # the tests would skip without it
"$work/python" -m pytest -q "${@:-tests/native}"
