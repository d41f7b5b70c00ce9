PYTHON ?= python3
SPECWATCH_LAB ?= $(HOME)/.cache/specwatch-lab
export SPECWATCH_LAB
BIN := .venv/bin

.PHONY: demo test lint test-slow test-lab test-lab-all lab bench fuzz dashboards

demo: .venv/installed
	$(BIN)/specwatch demo

test: lint
	$(BIN)/pytest -q -n auto

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

test-slow: .venv/installed-dev
	npm install --prefix tests/dashboards/schema --no-package-lock --ignore-scripts --no-audit --no-fund
	$(BIN)/pytest -q -n auto --dist loadfile -m 'programs or slow'

test-lab: lab
	$(BIN)/pytest -v -m 'lab and not exhaustive'

test-lab-all: lab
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
