PYTHON ?= python3
PORT ?= 8000
# The tests of what differs most between the databases. `make test ON_POSTGRESQL=tests` runs all that use one.
ON_POSTGRESQL ?= @tests/on_postgresql.txt
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: run test test-sqlite test-postgresql lint bench lock

run: .venv/installed
	@$(BIN)/evalhub serve --demo --port $(PORT)

# The tests start hundreds of processes, and without cached bytecode each would compile the source again.
test: export PYTHONDONTWRITEBYTECODE :=
# The two databases are tested side by side, so that one run works while the other waits.
test: .venv/installed-for-development
	@$(MAKE) --no-print-directory --jobs 2 --keep-going test-sqlite test-postgresql

test-sqlite: .venv/installed-for-development
	EVALHUB_TEST_DATABASE=sqlite $(BIN)/pytest -n 3 --dist worksteal -q

test-postgresql: .venv/installed-for-development
	EVALHUB_TEST_DATABASE=postgresql $(BIN)/pytest -n 2 --dist worksteal -q -m "not without_database" $(ON_POSTGRESQL)

lint: export EVALHUB_DATA_DIR := $(CURDIR)/.venv/lint-data
lint: .venv/installed-for-development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python manage.py makemigrations --check --dry-run

bench: .venv/installed-for-development
	$(BIN)/python -m benchmarks $(OPTIONS)

# Needs uv.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --all-extras --group dev --no-header --no-annotate \
		pyproject.toml --output-file constraints.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "evalhub needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing evalhub into .venv. This takes a minute, once."
	@$(PIP) --constraint constraints.txt --editable ".[science]"
	@touch $@

.venv/installed-for-development: .venv/installed
	$(PIP) --no-compile --requirement constraints.txt
	@touch $@
