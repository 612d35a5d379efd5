# This workflow has not run yet. `.ci/run` is the check that every change has passed.
name: test

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      # The tests use Metal if the runner offers it, and otherwise MLX's CPU back end.
      - run: make test PYTHON=python
      - name: Show what the tests ran on
        if: always()
        run: >-
          build/venv-test/bin/python -c "import lucid, lucid._native._C; lucid.show_config();
          print('real GPU:', lucid.gpu.is_available())"

  windows:
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.14"]
    runs-on: windows-2025
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      # The runner has LLVM's Clang and Visual Studio's libraries.
      - run: >-
          python -m pip install --verbose --editable ".[examples,special,vision]"
          pytest pytest-xdist safetensors mmh3 tzdata
      - run: python -c "import lucid._native._C; lucid.show_config()"
      - run: python examples/train_classifier.py
      - run: >-
          python -m pytest -q -n auto tests/native tests/test_config.py tests/test_exit.py
          tests/tensor tests/autograd tests/nn tests/optim tests/data tests/serialization

  wheels:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    env:
      CIBW_BUILD: cp311-* cp312-* cp313-* cp314-*
      CIBW_SKIP: "*-musllinux_*"
      CIBW_ARCHS: native
      CIBW_ENVIRONMENT_MACOS: MACOSX_DEPLOYMENT_TARGET=14.0
      # A failed compile would give a pure Python wheel, so import the extension.
      CIBW_TEST_COMMAND: python -c "import lucid, lucid._native._C; lucid.show_config()"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python -m pip install "cibuildwheel>=3.1,<4"
      - run: python -m cibuildwheel --output-dir wheelhouse
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.os }}
          path: wheelhouse/*.whl
