# make        builds the library, installs the CPU plugin and runs the C example
# make test   sets up what the tests need, then runs the linters and all tests
# make test-cuda  installs CUDA, then runs those tests and the benchmark on a GPU
# make bench  times the library beside jaxlib
# make package  writes an archive to target/package; package-cpu puts the CPU plugin in it

# Where Python's packages, Julia and cbindgen are set up.
TOOLS ?= target/tools
export TOOLS := $(abspath $(TOOLS))
# How many test files run at once.
TEST_JOBS ?= 2

RELEASE := target/release
PYTHON := $(TOOLS)/python-3.12/bin/python3
VENV := $(TOOLS)/venv
CBINDGEN := $(TOOLS)/bin/cbindgen
OLD_PLUGIN := $(TOOLS)/xla-cpu-pjrt
JULIAS := $(TOOLS)/julia-1.10 $(TOOLS)/julia-1.12

.PHONY: example build plugin compiler inspection header lint tools test test-cuda bench
.PHONY: package package-cpu baseline aarch64 check-platforms

example: plugin
	$(CC) -std=c99 -Wall -Wextra -Werror -Iinclude examples/add.c -o $(RELEASE)/add \
	  -L$(RELEASE) -lReactantExtra -Wl,-rpath,'$$ORIGIN'
	$(RELEASE)/add

build:
	cargo build --release --locked

plugin: build
	$(RELEASE)/reactant-extra install cpu

compiler: build
	$(RELEASE)/reactant-extra install compiler

inspection: build
	$(RELEASE)/reactant-extra install xprof

header: $(CBINDGEN)
	$(CBINDGEN) --quiet --output include/reactant_extra.h

lint: $(CBINDGEN) $(VENV)/ready
	cargo fmt --all --check
	cargo clippy --release --locked --workspace --all-targets -- -D warnings
	$(CBINDGEN) --quiet | diff -u include/reactant_extra.h - || { echo 'run `make header`'; false; }
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy

tools: plugin compiler inspection $(VENV)/ready $(OLD_PLUGIN) $(JULIAS)

# A file stays in one process, since its tests share what its fixtures build. Files start in
# order: sorted by their number of tests, the few slow ones would come last and run alone.
test: lint tools
	cargo test --release --locked --workspace --lib
	$(VENV)/bin/pytest --numprocesses $(TEST_JOBS) --dist loadfile --no-loadscope-reorder --durations 20

test-cuda: test
	$(RELEASE)/reactant-extra install cuda
	$(VENV)/bin/pytest ffi-tests/cuda/installed.py
	$(RELEASE)/reactant-extra doctor --platform cuda
	$(VENV)/bin/pytest ffi-tests/cuda/on_gpu.py
	$(VENV)/bin/pip install --quiet 'jax[cuda13]==0.12.2'
	$(VENV)/bin/python benches/run.py --platform cuda

bench: plugin $(VENV)/ready $(TOOLS)/julia-1.12
	$(VENV)/bin/python benches/run.py

package: build
	packaging/package.sh target/package

package-cpu: build
	packaging/package.sh target/package --with-cpu-plugin

# Records additions to the ABI. It keeps every line that is there, so it cannot hide a break.
baseline: build header
	python3 packaging/abi.py include/reactant_extra.h $(RELEASE)/libReactantExtra.so >$(RELEASE)/abi.txt
	LC_ALL=C sort --unique --output packaging/abi-baseline.txt packaging/abi-baseline.txt $(RELEASE)/abi.txt

# These two need their targets' standard libraries; see docs/platforms.md.
CROSS := --locked --profile cross
ARM := target/aarch64-unknown-linux-gnu/cross
QEMU := qemu-aarch64 -L /usr/aarch64-linux-gnu

aarch64:
	CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc \
	  cargo build $(CROSS) --target aarch64-unknown-linux-gnu
	$(QEMU) $(ARM)/reactant-extra install cpu
	aarch64-linux-gnu-gcc -std=c99 -Wall -Wextra -Werror -Iinclude examples/add.c -o $(ARM)/add \
	  -L$(ARM) -lReactantExtra -Wl,-rpath,'$$ORIGIN'
	$(QEMU) $(ARM)/add | grep --line-regexp '11 22 33'

check-platforms: NOTHING := $(CURDIR)/packaging/no-compiler.sh
check-platforms:
	CRATE_CC_NO_DEFAULTS=1 TARGET_CC='$(NOTHING)' TARGET_CXX='$(NOTHING)' TARGET_AR='$(NOTHING)' \
	  cargo check $(CROSS) --target aarch64-apple-darwin --target x86_64-pc-windows-msvc

$(CBINDGEN):
	cargo install cbindgen --version 0.29.4 --locked --debug --root $(TOOLS)

$(PYTHON):
	@command -v micromamba >/dev/null || { echo "Install micromamba, or link Python 3.12 as $@"; false; }
	micromamba create --yes --quiet --prefix $(TOOLS)/python-3.12 --channel conda-forge python=3.12

$(VENV)/ready: ffi-tests/requirements.txt | $(PYTHON)
	$(PYTHON) -m venv --clear $(VENV)
	$(VENV)/bin/pip install --quiet --requirement $<
	touch $@

# The tests' example of a plugin that a user names. It also has PJRT's header.
$(OLD_PLUGIN): | $(VENV)/ready
	$(VENV)/bin/pip install --quiet --no-deps --target $@ xla-cpu-pjrt==0.0.1

$(TOOLS)/julia-%:
	@command -v micromamba >/dev/null || { echo "Install micromamba, or link Julia $*'s folder as $@"; false; }
	micromamba create --yes --quiet --prefix $@ --channel conda-forge julia=$*
