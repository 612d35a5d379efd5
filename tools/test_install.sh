#!/bin/bash
# Install Lucid as a user would, and run the classifier example from outside the checkout.
# The argument is what to install: the checkout by default, or a wheel, or a git+file:// address.
set -euo pipefail
cd "$(dirname "$0")/.."
source=${1:-$PWD}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"${PYTHON:-python3}" -m venv "$work/venv"
"$work/venv/bin/pip" install --quiet --disable-pip-version-check --no-compile "$source" scikit-learn
cp examples/train_classifier.py "$work"
cd "$work"
unset PYTHONPATH
venv/bin/python -c "import lucid, lucid._native._C; lucid.show_config()"
venv/bin/python train_classifier.py
