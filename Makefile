# Each target makes the virtual environment that it needs, under build/. They all use the
# checkout itself, with the extension built in place.

PYTHON ?= python3
DEVICE ?= cpu
WORKERS ?= auto
# MLX's build on Linux: CUDA where there is an NVIDIA GPU. Apple silicon always gets Metal.
MLX ?= $(shell nvidia-smi -L >/dev/null 2>&1 && echo mlx-cuda || echo mlx-cpu)

EXTRAS_train  := examples
EXTRAS_test   := test,$(MLX),einops,examples,models,mpi,special,vision
EXTRAS_parity := parity,$(MLX),mpi,special,vision
EXTRAS_docs   := docs,einops,vision

TRAIN  := build/venv-train/bin
TEST   := build/venv-test/bin
PARITY := build/venv-parity/bin
TOOLS  := build/venv-tools/bin
WITH_TOOLS := PATH="$(CURDIR)/$(TOOLS):$$PATH"
VENV    := $(TOOLS)/uv venv --quiet --seed --allow-existing --python $(TOOLS)/python
INSTALL := $(TOOLS)/uv pip install --quiet --python
PYTEST  := $(TEST)/python -m pytest -q -n $(WORKERS) --dist worksteal
SUITE   := $(PARITY)/python tests/parity/torch_suite.py --known tests/parity/known.txt -v $(ARGS)

# The longest come first, so that `make -j2 parity` keeps two cores busy to the end.
PARITY_PARTS := $(addprefix parity-,tests compile gpu ops vmap jvp modules optim errors)

.PHONY: train test test-numpy lint docs wheel test-wheel parity $(PARITY_PARTS) packages
.PHONY: bench native clean sanitize neon macos wine newest oldest
.PRECIOUS: build/venv-%/ready

# Idle BLAS and OpenMP threads spin, which starves the tests beside them. Lucid's own give way.
test test-numpy: export OPENBLAS_NUM_THREADS := 1
$(PARITY_PARTS): export OMP_NUM_THREADS := 1
$(PARITY_PARTS): export LUCID_NUM_THREADS := 2

train: native build/venv-train/ready
	$(TRAIN)/python examples/train_classifier.py $(ARGS)

# MPI's ranks wait for each other at every step, so they get the cores to themselves.
test: native build/venv-test/ready
ifdef ARGS
	$(PYTEST) --ignore tests/parity $(ARGS)
else
	$(PYTEST) --ignore tests/parity --ignore tests/parallel
	$(PYTEST) -n 0 tests/parallel
endif

test-numpy: build/venv-test/ready
	LUCID_NATIVE=0 $(PYTEST) tests/tensor tests/autograd tests/ops $(ARGS)

lint: build/venv-test/ready
	$(TEST)/ruff check .
	$(TEST)/ruff format --check .
	$(TEST)/lint-imports --no-logo
	$(TEST)/mypy

docs: build/venv-docs/ready
	rm -rf build/site
	build/venv-docs/bin/sphinx-build --quiet --fail-on-warning --conf-dir tools/site \
	    --doctree-dir build/doctrees --fresh-env docs build/site
	@echo "Open build/site/index.html"

wheel: build/venv-tools/ready
	$(WITH_TOOLS) tools/build_wheel.sh

test-wheel: wheel
	PYTHON=$(PYTHON) tools/test_install.sh build/dist/*.whl

# ARGS="--seed 3 --samples 30" draws other cases.
parity: $(PARITY_PARTS)
$(PARITY_PARTS): native build/venv-parity/ready

parity-ops:
	$(SUITE) --suite ops --min-present 480 --min-right 0.98
parity-vmap parity-jvp parity-compile:
	$(SUITE) --suite $(@:parity-%=%) --min-present 400 --min-right 0.98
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

packages: native build/venv-parity/ready
	tools/test_packages.sh $(ARGS)

bench: native build/venv-parity/ready
ifeq ($(DEVICE),gpu)
	$(PARITY)/python benchmarks/gpu.py $(ARGS)
else
	$(PARITY)/python benchmarks/versus_torch.py $(ARGS)
	$(PARITY)/python benchmarks/contention.py
endif

native: build/venv-tools/ready
	$(WITH_TOOLS) PYTHON=$(CURDIR)/$(TOOLS)/python tools/build_native.sh $(SETS)

sanitize: build/venv-tools/ready build/venv-test/ready
	$(WITH_TOOLS) PYTHON=$(CURDIR)/$(TEST)/python tools/test_sanitized.sh $(ARGS)

neon: build/venv-tools/ready
	$(WITH_TOOLS) PYTHON=$(CURDIR)/$(TOOLS)/python tools/test_neon.sh $(ARGS)

macos: build/venv-zig/ready
	ZIG=build/venv-zig/bin/python PYTHON=$(TOOLS)/python tools/check_macos.sh

wine: build/venv-tools/ready
	$(WITH_TOOLS) PYTHON=$(CURDIR)/$(TOOLS)/python tools/test_wine.sh $(ARGS)

newest oldest: build/venv-tools/ready
	$(WITH_TOOLS) EXTRAS=$(EXTRAS_test) tools/test_versions.sh $@ $(ARGS)

clean:
	rm -rf build docs/reference lucid/_native/*.so

build/venv-tools/ready: Makefile
	test -x $(TOOLS)/pip || $(PYTHON) -m venv $(@D)
	$(TOOLS)/pip install --quiet --disable-pip-version-check --no-compile \
	    cmake ninja "numpy>=2.2.5" "uv>=0.9"
	touch $@

# Zig ships Clang with macOS's headers. This release has Clang 16, as Xcode 15 does.
build/venv-zig/ready: | build/venv-tools/ready
	$(VENV) $(@D)
	$(INSTALL) $(@D) ziglang==0.11.0
	touch $@

build/venv-%/ready: pyproject.toml | build/venv-tools/ready
	$(VENV) $(@D)
	SKBUILD_WHEEL_CMAKE=false $(INSTALL) $(@D) --editable ".[$(EXTRAS_$*)]"
	touch $@

# pip installs PyTorch first, since its settings may name a CPU build, and uv does not read them.
# torchvision's own requirement would replace the pinned PyTorch.
build/venv-parity/ready: pyproject.toml | build/venv-tools/ready
	$(VENV) $(@D)
	$(TOOLS)/pip --python $(@D) install --quiet --disable-pip-version-check --no-compile --no-deps \
	    $$(grep -o -m 1 'torch==[0-9.]*' pyproject.toml) torchvision==0.28.0
	SKBUILD_WHEEL_CMAKE=false $(INSTALL) $(@D) --editable ".[$(EXTRAS_parity)]"
	touch $@
