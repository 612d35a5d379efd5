#!/bin/bash
# Check that packages built on PyTorch give PyTorch's numbers on this checkout.
#
# Needs the extension built in place, build/venv-parity, and the Hugging Face hub (650 MB, cached).
# Arguments go to pytest, but --sweep compares every architecture instead, in about 20 minutes.
# The environment, in which `torch` is Lucid, stays in build/venv-packages.
set -euo pipefail
cd "$(dirname "$0")/.."
parity=${PARITY:-$PWD/build/venv-parity}
home=$PWD/build/venv-packages
python=$home/bin/python
pins=tests/packages/requirements.txt
site_of() { "$1/bin/python" -c "import sysconfig; print(sysconfig.get_path('purelib'))"; }

if ! cmp -s $pins "$home/ready"; then
    "$parity/bin/python" -m venv --clear --without-pip "$home"
    "$parity/bin/pip" install --quiet --disable-pip-version-check --target "$home/uv" uv
    "$home/uv/bin/uv" pip install --quiet --system-certs --python "$python" --no-deps -r $pins
    echo "$PWD" > "$(site_of "$home")/lucid.pth"
    "$python" -m lucid.torch --install
    # With this folder first on the path, the same packages run on the real PyTorch.
    mkdir "$home/pytorch"
    ln -s "$(site_of "$parity")"/{torch,torch-*,torchgen,functorch,sympy,mpmath} "$home/pytorch"
    cp $pins "$home/ready"
fi

unset PYTHONDONTWRITEBYTECODE
export HF_HUB_DISABLE_TELEMETRY=1 HF_HUB_DISABLE_PROGRESS_BARS=1 TOKENIZERS_PARALLELISM=false
export USE_HUB_KERNELS=0 OMP_NUM_THREADS=1 PYTORCH_RESULTS=$home/results
rm -rf "$PYTORCH_RESULTS" && mkdir "$PYTORCH_RESULTS"
on_pytorch() {
    PYTHONPATH=$home/pytorch:$PWD/tests "$python" "$@" > "$home/pytorch.log" 2>&1 ||
        { tail -n 40 "$home/pytorch.log" && exit 1; }
}
sweep() {
    on_pytorch tests/packages/sweep.py "$@"
    PYTHONPATH=$PWD/tests "$python" tests/packages/sweep.py "$@" | tee "$home/sweep.log"
}
if [ "${1:-}" = --sweep ]; then
    sweep "${@:2}" && exit
    mapfile -t differing < <(sed -n 's/^[a-z]* \(.*\): DIFFERS .*/\1/p' "$home/sweep.log")
    [ ${#differing[@]} -gt 0 ] || exit 1
    sweep --float64 "${differing[@]}"
    exit
fi
on_pytorch tests/packages/oracle.py
HF_HUB_OFFLINE=1 "$python" -m pytest -q tests/packages "$@"
