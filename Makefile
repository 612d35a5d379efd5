# Each target makes the virtual environment that it needs, under build/. They all use the
# checkout itself, with the extension built in place.

PYTHON ?= python3
DEVICE ?= cpu
# MLX's build on Linux: CUDA where there is an NVIDIA GPU. Apple silicon always gets Metal.
MLX ?= $(shell nvidia-smi -L >/dev/null 2>&1 && echo mlx-cuda || echo mlx-cpu)

EXTRAS_train  := examples
EXTRAS_test   := test,$(MLX),einops,examples,models,mpi,special,vision
EXTRAS_parity := parity,$(MLX),mpi,special,vision

TRAIN  := build/venv-train/bin
TEST   := build/venv-test/bin
PARITY := build/venv-parity/bin
TOOLS  := build/venv-tools/bin
WITH_TOOLS := PATH="$(CURDIR)/$(TOOLS):$$PATH"
SUITE  := $(PARITY)/python tests/parity/torch_suite.py --known tests/parity/known.txt -v $(ARGS)

.PHONY: train test test-numpy lint parity bench native clean
.PHONY: sanitize neon macos wine newest oldest
.PHONY: parity-ops parity-errors parity-modules parity-optim parity-gpu parity-tests
.PRECIOUS: build/venv-%/ready

train: native build/venv-train/ready
	$(TRAIN)/python examples/train_classifier.py $(ARGS)

test: native build/venv-test/ready
	$(TEST)/python -m pytest -q -n auto --ignore tests/parity $(ARGS)

test-numpy: build/venv-test/ready
	LUCID_NATIVE=0 $(TEST)/python -m pytest -q -n auto tests/tensor tests/autograd tests/ops

lint: build/venv-test/ready
	$(TEST)/ruff check .
	$(TEST)/ruff format --check .
	$(TEST)/mypy
	$(TEST)/lint-imports

# `make -j2 parity` runs these side by side. ARGS="--seed 3 --samples 30" draws other cases.
parity: parity-ops parity-gpu parity-modules parity-tests parity-errors parity-optim
parity-ops parity-errors parity-modules parity-optim parity-gpu parity-tests: native build/venv-parity/torchvision

parity-ops:
	$(SUITE) --suite ops --min-present 480 --min-right 0.98
parity-errors:
	$(SUITE) --suite errors --min-present 145
parity-modules:
	$(SUITE) --suite modules --min-present 100
parity-optim:
	$(SUITE) --suite optim --min-present 13
parity-gpu:
	LUCID_MLX_DEVICE=$${LUCID_MLX_DEVICE:-cpu} MLX_DISABLE_COMPILE=1 \
	    $(SUITE) --suite ops --device gpu --min-present 480 --min-right 0.95
parity-tests:
	$(PARITY)/python -m pytest -q tests/parity

bench: native build/venv-parity/ready
ifeq ($(DEVICE),gpu)
	$(PARITY)/python benchmarks/gpu.py $(ARGS)
else
	$(PARITY)/python benchmarks/versus_torch.py $(ARGS)
	$(PARITY)/python benchmarks/contention.py
endif

native: build/venv-tools/ready
	$(WITH_TOOLS) PYTHON=$(CURDIR)/$(TOOLS)/python tools/build_native.sh

sanitize: build/venv-tools/ready build/venv-test/ready
	$(WITH_TOOLS) PYTHON=$(CURDIR)/$(TEST)/python tools/test_sanitized.sh $(ARGS)

neon: build/venv-tools/ready
	$(WITH_TOOLS) PYTHON=$(CURDIR)/$(TOOLS)/python tools/test_neon.sh $(ARGS)

macos: build/venv-zig/ready build/venv-tools/ready
	ZIG=build/venv-zig/bin/python PYTHON=$(TOOLS)/python tools/check_macos.sh

wine: build/venv-tools/ready
	$(WITH_TOOLS) PYTHON=$(CURDIR)/$(TOOLS)/python tools/test_wine.sh $(ARGS)

newest oldest: build/venv-tools/ready
	$(WITH_TOOLS) EXTRAS=$(EXTRAS_test) tools/test_versions.sh $@ $(ARGS)

clean:
	rm -rf build lucid/_native/*.so

build/venv-tools/ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check cmake ninja "numpy>=2.2.5"
	touch $@

# Zig ships Clang with macOS's headers. This release has Clang 16, as Xcode 15 does.
build/venv-zig/ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --no-compile ziglang==0.11.0
	touch $@

build/venv-%/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	SKBUILD_WHEEL_CMAKE=false $(@D)/bin/pip install --quiet --disable-pip-version-check \
	    --editable ".[$(EXTRAS_$*)]"
	touch $@

# Its own requirement would replace the pinned PyTorch.
build/venv-parity/torchvision: build/venv-parity/ready
	$(PARITY)/pip install --quiet --disable-pip-version-check --no-deps torchvision==0.28.0
	touch $@
