PYTHON ?= python3
GRAPHS ?= $(wildcard ../shared/graphs/facebook_combined.txt.gz ../shared/graphs/soc-Slashdot0902.txt.gz)
BIN := .venv/bin
# Byte-compiling every dependency would double the wait.
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --editable
# The tests start many processes, and each would compile numba's source again.
unexport PYTHONDONTWRITEBYTECODE
# A notebook's cells must stay in one process.
IN_PARALLEL := --numprocesses 2 --dist loadscope

.PHONY: setup demo lab site test test-site test-oldest test-torch test-packages test-numba lint notebooks bench clean

setup: .venv/dev

demo: .venv/base
	@$(BIN)/explainer demo

lab: .venv/c
	$(BIN)/explainer lab

test: .venv/dev
	$(BIN)/pytest --nbval $(IN_PARALLEL)

# The library's tests again, on the oldest versions that pyproject.toml allows, and without numba-cuda.
test-oldest:
	$(PYTHON) -m venv .venv-oldest
	$(PYTHON) scripts/oldest_versions.py > .venv-oldest/constraints.txt
	.venv-oldest/bin/python -m pip install --quiet --no-compile -c .venv-oldest/constraints.txt -e '.[c]' pytest pytest-xdist hypothesis
	.venv-oldest/bin/pytest $(IN_PARALLEL) explainer tests --ignore tests/test_notebooks.py -m 'not toolkit'

# PyTorch's tensors in kernels. Any build will do; PIP_EXTRA_INDEX_URL can name an index that has the small one for CPUs.
test-torch:
	$(PYTHON) -m venv .venv-torch
	.venv-torch/bin/python -m pip install --quiet --no-compile -e . pytest pytest-xdist torch==2.13.0
	.venv-torch/bin/python -c 'import torch'
	.venv-torch/bin/pytest tests/simulator/host/test_tensors.py

# numba's own tests of kernels, on our simulator and on numba's.
test-numba:
	$(PYTHON) -m venv .venv-numba
	.venv-numba/bin/python -m pip install --quiet --no-compile -e . pytest pytest-timeout pytest-xdist
	.venv-numba/bin/python scripts/numba_tests.py

site: .venv/c
	$(BIN)/explainer publish --out build/site

test-site: .venv/dev site
	$(BIN)/python scripts/check_site.py build/site

test-packages: .venv/dev
	$(BIN)/python scripts/check_packages.py

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict explainer

notebooks: .venv/dev
	$(BIN)/python scripts/build_notebooks.py

# GRAPHS names SNAP edge lists to add to the generated graphs.
bench: .venv/bench
	$(BIN)/python benchmarks/cpu.py $(GRAPHS)
	$(BIN)/python benchmarks/startup.py $(firstword $(GRAPHS))
	$(BIN)/python benchmarks/simulator.py
	$(BIN)/python benchmarks/explorers.py $(firstword $(GRAPHS))

clean:
	rm -rf .venv .venv-oldest .venv-torch .venv-numba build dist

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit("explainer needs Python 3.11 or later: make PYTHON=..." if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml | $(BIN)/python
	$(INSTALL) .
	@touch $@

.venv/c: pyproject.toml | $(BIN)/python
	$(INSTALL) '.[c]'
	@touch $@ .venv/base

.venv/bench: pyproject.toml | $(BIN)/python
	$(INSTALL) '.[bench]'
	@touch $@ .venv/base

.venv/dev: pyproject.toml | $(BIN)/python
	$(INSTALL) '.[dev,c]'
	@touch $@ .venv/base .venv/c
