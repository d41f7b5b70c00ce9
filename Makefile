PYTHON ?= python3
SPECWATCH_LAB ?= $(HOME)/.cache/specwatch-lab
export SPECWATCH_LAB
BIN := .venv/bin

.PHONY: demo test lint test-oldest test-slow test-slow-all test-lab test-lab-all lab bench fuzz dashboards

demo: .venv/installed
	$(BIN)/specwatch demo

test: lint
	$(BIN)/pytest -q -n auto

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# With the lowest version of each dependency that pyproject.toml allows, on the tests that go through them.
test-oldest: .venv/installed-dev
	$(BIN)/pip install -q uv
	$(BIN)/uv venv -q --clear --python $(BIN)/python .venv/oldest
	$(BIN)/uv pip install -q --python .venv/oldest --resolution lowest-direct -e .
	$(BIN)/uv pip install -q --python .venv/oldest hypothesis playwright pytest pytest-xdist
	.venv/oldest/bin/pytest -q -n auto tests/cli tests/config tests/history tests/render

test-slow: .venv/installed-dev
	npm install --prefix tests/dashboards/schema --no-package-lock --ignore-scripts --no-audit --no-fund
	$(BIN)/pytest -q -n auto --dist loadfile -m '(programs or slow) and not exhaustive'

test-slow-all: .venv/installed-dev
	$(BIN)/pytest -q -n auto -m 'exhaustive and not lab'

test-lab: lab
	$(BIN)/pytest -v --durations=0 --durations-min=10 -m 'lab and not exhaustive'

test-lab-all: lab
	tests/lab/install.sh $(SPECWATCH_LAB) 0.25.1 0.19.1 0.11.0 0.9.2
	$(BIN)/pytest -v -m lab

lab: .venv/installed-dev
	tests/lab/install.sh $(SPECWATCH_LAB)

bench: .venv/installed-dev
	$(BIN)/python -m tests.benchmarks $(ARGS)

fuzz: .venv/installed-dev
	$(BIN)/pip install -q atheris
	$(BIN)/python -m tests.fuzz $(ARGS)

dashboards: .venv/installed-dev
	$(BIN)/python -m dashboards

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e '.[dev]'
	touch $@ .venv/installed

$(BIN)/pip:
	$(PYTHON) -m venv .venv
