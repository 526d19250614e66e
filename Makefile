PYTHON ?= python3
BIN := .venv/bin
export DAGSTER_DISABLE_TELEMETRY := 1

.PHONY: setup demo dev test test-sail test-systems test-slow lint bench lock

setup: .venv/installed
	@scripts/require.sh java

.venv/installed: pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-deps --requirement requirements.lock
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@

demo: setup
	$(BIN)/medallion run examples/toads/pipeline.py
	$(BIN)/python examples/flights/land.py
	$(BIN)/medallion run examples/flights/pipeline.py

dev: setup
	$(BIN)/python examples/flights/land.py
	mkdir -p .dagster
	test -f .dagster/dagster.yaml || cp examples/dagster.yaml .dagster/
	DAGSTER_HOME="$(CURDIR)/.dagster" $(BIN)/dagster dev --host 127.0.0.1 --workspace workspace.yaml

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test: setup lint
	$(BIN)/pytest -q

test-slow: test-sail test-systems

# The behaviour suite again, on Sail.
test-sail: setup
	MEDALLION_ENGINE=sail $(BIN)/pytest -q

# The slow suites, which start other engines, servers and browsers themselves.
test-systems: setup
	@scripts/require.sh chromium
	@scripts/require.sh npm
	MEDALLION_ENGINE=sail $(BIN)/pytest -q tests/slow

bench: setup
	$(BIN)/python benchmarks/run.py $(BENCH)

lock:
	uv pip compile --quiet pyproject.toml --extra sail --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --output-file requirements.lock
