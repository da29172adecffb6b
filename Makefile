# The short commands; `make help` lists them. CMake does the building.

INSTALL := scripts/install-packages.sh
BUILD := scripts/build.sh
TEST := scripts/test.sh

# The builds that stand in for instruction sets which this CPU lacks.
ifeq ($(shell uname -sm),Linux x86_64)
EMULATORS := aarch64 $(if $(shell grep -m1 -ow avx512vl /proc/cpuinfo),,simde)
endif

# The test double needs GNUstep on the GNU runtime.
DOUBLE := $(if $(filter Linux,$(shell uname)),double)

# Each step already uses every core, and package managers do not run side by side.
.NOTPARALLEL:
.PHONY: all setup install demo test conformance conformance-quick test-asan test-tsan test-double test-simde \
        test-aarch64 simde double aarch64 macos wheel test-wheel bench fuzz lint format clean help

all: ## build/anekit, the libraries and the examples
	@$(BUILD) release anekit_products

setup: ## install what the build needs
	@$(INSTALL) build

install: setup all ## install into PREFIX (default: /usr/local)
	@cmake --install build $(if $(PREFIX),--prefix '$(PREFIX)')

demo: setup all ## build, then run a small model
	@scripts/demo.sh

test: ## unit and command-line tests (ARGS go to pytest)
	@$(INSTALL) build test python
	@$(TEST) release $(ARGS)

conformance: setup $(EMULATORS) ## compare with PyTorch, coremltools and ONNX Runtime (ARGS)
	@$(TEST) conformance $(ARGS)

conformance-quick: ## the part of it that CI runs
	@$(MAKE) --no-print-directory conformance ARGS='-m "not slow" $(ARGS)'

test-asan: ## unit and command-line tests under ASan and UBSan (ARGS)
	@$(INSTALL) build test python
	@$(TEST) asan $(ARGS)

test-tsan: ## threaded unit tests under TSan
	@$(INSTALL) build test
	@$(TEST) tsan

test-double: double ## the ane device against the test double (ARGS)
	@$(INSTALL) python
	@$(TEST) double $(ARGS)

test-simde: simde ## kernel unit tests with AVX-512 emulated
	@$(TEST) simde

test-aarch64: aarch64 ## kernel unit tests with NEON, under qemu
	@$(TEST) aarch64

simde: ## build/simde/anekit, whose AVX-512 kernels run on AVX2
	@$(INSTALL) build test simde
	@$(BUILD) simde anekit_products

double: ## build/double/anekit, whose ane device talks to the test double
	@$(INSTALL) build test double
	@$(BUILD) double anekit_products

aarch64: ## build/aarch64/anekit, cross-compiled for arm64 Linux
	@$(INSTALL) build aarch64
	@$(BUILD) aarch64 anekit_products

macos: ## build/macos/anekit, cross-compiled for arm64 macOS
	@$(INSTALL) build macos
	@$(BUILD) macos anekit_products

wheel: ## build/wheel/anekit-*.whl, which carries the libraries that it needs
	@$(INSTALL) build python
	@scripts/wheel.sh

test-wheel: ## pip install from a git URL and from that wheel, and use each
	@$(INSTALL) build python
	@scripts/wheel.sh --test

bench: ## time anekit beside its peers (ARGS go to bench/run.py)
	@$(INSTALL) build bench
	@$(BUILD) release anekit_products
	@$(BUILD) bench all
	@$(if $(DOUBLE),$(INSTALL) test double && $(BUILD) double double_overhead)
	@python=$$(scripts/python-env.sh judges) && "$$python" bench/run.py $(ARGS)

fuzz: ## fuzz the readers and the engines (ARGS: seconds for each, then targets)
	@$(INSTALL) build python fuzz
	@scripts/fuzz.sh $(ARGS)

lint: ## every linter (FILES limits them to those files)
	@$(INSTALL) build test bench lint $(DOUBLE) $(filter aarch64,$(EMULATORS))
	@scripts/lint.sh $(FILES)

format: ## lay out the C and Python sources (FILES)
	@$(INSTALL) lint
	@scripts/lint.sh --format $(FILES)

clean: ## remove build/
	rm -rf build

help:
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "%-14s %s\n", $$1, $$2 }' Makefile
