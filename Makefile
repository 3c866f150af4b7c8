PYTHON ?= python3
BIN := .venv/bin
# Byte-compiling every dependency would double the wait.
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --editable

.PHONY: setup demo lab test lint notebooks clean

setup: .venv/dev

demo: .venv/base
	@$(BIN)/explainer demo

lab: .venv/c
	$(BIN)/explainer lab notebooks

test: .venv/dev
	$(BIN)/pytest --nbval

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict explainer

notebooks: .venv/dev
	$(BIN)/python scripts/build_notebooks.py

clean:
	rm -rf .venv build dist

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit("explainer needs Python 3.11 or later: make PYTHON=..." if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml | $(BIN)/python
	$(INSTALL) .
	@touch $@

.venv/c: pyproject.toml | $(BIN)/python
	$(INSTALL) '.[c]'
	@touch $@ .venv/base

.venv/dev: pyproject.toml | $(BIN)/python
	$(INSTALL) '.[dev,c]'
	@touch $@ .venv/base .venv/c
