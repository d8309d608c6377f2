# Needs Rust, a C and C++ compiler, Python 3.11 or later and, for the tests, npm. Each target sets up the rest.

PYTHON ?= python3
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
MINIO := $(CURDIR)/.venv/minio/bin/minio
AZURITE := $(CURDIR)/.venv/azurite/node_modules/.bin/azurite-blob

.PHONY: build duckdb python wheel test lint bench

build:
	cargo build --release --locked

# With the command line selected too, both builds share their compiled dependencies.
duckdb:
	cargo build --release --locked --lib -p pennon-duckdb -p pennon-cli
	crates/duckdb/package.sh "$(TARGET)/release/libpennon_duckdb.so" dist/pennon.duckdb_extension

python:
	cargo build --release --locked --lib -p pennon-python -p pennon-cli
	crates/python/package.sh "$(TARGET)/release/lib_pennon.so" dist/python

# maturin reads the symbols that the binary needs, and gives it the oldest manylinux tag that has
# them all. If none does, it fails. So build on the oldest Linux that the wheel is to serve.
wheel: .venv/wheel/ready
	MATURIN_PEP517_ARGS="--compatibility pypi --auditwheel check" \
		.venv/wheel/bin/python -m pip wheel --verbose --no-deps --wheel-dir dist .

test: .venv/tests/ready .venv/lance14/ready $(MINIO) $(AZURITE)
	cargo test --workspace --locked
	cargo build --workspace --all-targets --locked
	crates/duckdb/package.sh "$(TARGET)/debug/libpennon_duckdb.so" "$(TARGET)/debug/pennon.duckdb_extension"
	PENNON="$(TARGET)/debug/pennon" LANCE14_PYTHON="$(CURDIR)/.venv/lance14/bin/python" \
		PENNON_DUCKDB="$(TARGET)/debug/pennon.duckdb_extension" MINIO="$$(command -v "$(MINIO)")" \
		AZURITE="$(AZURITE)" \
		.venv/tests/bin/python -m pytest tests --numprocesses auto --dist loadfile $(PYTEST_FLAGS)

lint: .venv/tests/ready
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	.venv/tests/bin/ruff check .
	.venv/tests/bin/ruff format --check .
	.venv/tests/bin/python -m mypy

bench: build duckdb python .venv/bench/ready .venv/official/ready $(MINIO)
	.venv/bench/bin/python -m bench --pennon "$(TARGET)/release/pennon" \
		--official-python .venv/official/bin/python --minio "$(MINIO)" $(BENCH_FLAGS)

$(MINIO):
	bench/s3/install.sh "$(CURDIR)/.venv/minio"

# Later releases need Node.js 22.
$(AZURITE):
	npm install --prefix .venv/azurite --ignore-scripts --no-audit --no-fund --loglevel error azurite@3.35.0

.venv/wheel/ready:
	$(PYTHON) -m venv --clear $(@D)
	touch $@

# Each virtual environment is made anew when one of its requirement files changes.
.venv/tests/ready: tests/requirements.txt bench/requirements.txt
.venv/lance14/ready: tests/requirements-lance14.txt
.venv/bench/ready: bench/requirements.txt
.venv/official/ready: bench/requirements-official.txt

.venv/%/ready:
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check $(addprefix -r ,$^)
	touch $@
