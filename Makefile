PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -q --numprocesses 2 --dist loadgroup
export DAGSTER_DISABLE_TELEMETRY := 1
# Tests start hundreds of processes, each of which would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo dev test test-spark test-systems test-manual test-slow test-deep class-archive lint reference docs bench lock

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
	$(BIN)/medallion dev examples/flights/pipeline.py

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The behaviour suite on Sail, which runs it in half the time that Spark takes.
test: setup lint
	MEDALLION_ENGINE=sail $(PYTEST)

test-slow: test-spark test-systems

# Those of its tests whose result can depend on the engine, on Spark.
test-spark: class-archive
	MEDALLION_ENGINE=spark $(PYTEST) -m "on_spark and not on_spark_deep"

# The slow suites, which start other engines, servers and browsers themselves. They often wait for those, so
# three processes are needed to keep two cores busy. The manual's examples fill the time while the last long test ends.
test-systems: class-archive
	@scripts/require.sh chromium
	@scripts/require.sh npm
	MEDALLION_ENGINE=sail $(PYTEST) --numprocesses 3 tests/slow tests/manual

# Only the examples of the README, the tutorial and the guides, as they are printed.
test-manual: .venv/installed
	MEDALLION_ENGINE=sail $(PYTEST) tests/manual

# The long versions of the tests that have one: many seeds, and a crash and a rival before every storage step.
# Then the tests that are too long on Spark for CI.
test-deep: class-archive
	MEDALLION_DEEP_TESTS=1 MEDALLION_ENGINE=sail $(PYTEST) -m deep --override-ini norecursedirs=.hypothesis
	MEDALLION_ENGINE=spark $(PYTEST) -m on_spark_deep

# A first run would make it in the background, beside the tests.
class-archive: setup
	$(BIN)/python -m medallion_resources.make_class_archive

# The pages of the API and the command line, from the docstrings and help texts.
reference: .venv/installed
	$(BIN)/python scripts/write_reference.py

docs: .venv/installed
	$(BIN)/python scripts/build_site.py

bench: setup
	$(BIN)/python benchmarks/run.py $(BENCH)

lock:
	uv pip compile --quiet pyproject.toml --extra kafka --extra sail --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --output-file requirements.lock
