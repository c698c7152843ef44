# Every target sets up what it needs. They take Python 3.10 or later, a Rust toolchain and a C compiler as given.
PYTHON ?= python3
BIN := .venv/bin
APT := $(if $(filter 0,$(shell id -u)),,sudo) apt-get

# $(call need,COMMAND,PACKAGE) installs a Debian package unless its command is there.
need = command -v $(1) >/dev/null || { $(APT) update -qq && $(APT) install -y -qq --no-install-recommends $(2); }

.PHONY: demo test lint bench wheel fuzz build

demo: build
	$(BIN)/runsift demo

test: build .venv/test.group
	$(call need,chromium,chromium)
	cargo test --locked -p runsift-core
	$(BIN)/pytest

lint: build .venv/lint.group
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	cargo fmt --all --check
	rustfmt --check --edition 2024 rust/fuzz/*.rs
	PYO3_PYTHON=$(abspath $(BIN)/python) cargo clippy --locked --all-targets -- -D warnings

# RUNSIFT_BENCH_MB sets the size of a run, 500 by default.
bench: build .venv/bench.group
	$(call need,rg,ripgrep)
	$(BIN)/pytest benches -q --benchmark-quiet $(ARGS)

# Zig links against an old glibc, so the wheel installs on old clusters.
wheel: .venv/wheel.group
	PATH="$(abspath $(BIN)):$$PATH" maturin build --release --sdist --zig --compatibility manylinux2014 --out dist

# libFuzzer's instrumentation works on stable Rust, and safe code needs no sanitizer.
FUZZ_SECONDS ?= 600
fuzz:
	cargo fuzz --version >/dev/null 2>&1 || cargo install --locked cargo-fuzz
	for target in text json; do \
		cargo fuzz run --fuzz-dir rust/fuzz --sanitizer none --debug-assertions $$target -- \
			-max_total_time=$(FUZZ_SECONDS) -timeout=10 -rss_limit_mb=1024 || exit 1; \
	done

build: .venv/build.group
	VIRTUAL_ENV=$(abspath .venv) $(BIN)/maturin develop --release --quiet

.venv/%.group: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --group $*
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"
