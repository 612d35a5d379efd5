# shellcheck shell=bash
STAGED=(lucid tests benchmarks docs examples tools README.md conftest.py pyproject.toml)

# build_and_stage NAME CMAKE_ARGUMENTS...: build the extension under build/NAME, put it in a copy
# of the package and its tests, and change to that copy. The extension in the checkout is untouched.
build_and_stage() {
    local build=$PWD/build/$1/cmake stage=$PWD/build/$1/stage targets=(all)
    shift
    if [ -n "${SETS:-}" ]; then
        targets=(_C)
        for name in $SETS; do targets+=("_kernels_$name"); done
    fi
    cmake -S . -B "$build" -G Ninja -DCMAKE_BUILD_TYPE=Release --log-level=WARNING "$@" >/dev/null
    rm -rf "$stage" "$build"/_kernels_*
    ninja -C "$build" --quiet -j "${JOBS:-$(getconf _NPROCESSORS_ONLN)}" "${targets[@]}"
    mkdir -p "$stage"
    tar -c --exclude='*.so' --exclude=__pycache__ "${STAGED[@]}" | tar -x -C "$stage"
    find "$build" -maxdepth 1 \( -name '*.so' -o -name '*.pyd' -o -name '*.dll' \) \
        -exec cp {} "$stage/lucid/_native/" \;
    cd "$stage" || return
    export PYTHONPATH=$stage
    unset LUCID_NATIVE
}
