PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
# Idle OpenMP threads would spin, and take the core from the other tests.
TWO_AT_A_TIME := OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist loadfile

.PHONY: install quickstart test test-faults test-slurm test-gpu lint benchmark

install: $(VENV)/installed

$(VENV)/installed: requirements.txt setup.cfg .python-version
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --requirement requirements.txt --editable '.[dev]'
	touch $@

quickstart: install
	$(BIN)/hpcml quickstart

test: install
	$(TWO_AT_A_TIME) -m "not faults"

test-faults: install
	$(TWO_AT_A_TIME) -m faults

# As root, with the packages named in tests/slurm/cluster.py.
test-slurm: install
	$(BIN)/python tests/slurm/cluster.py $(BIN)/pytest -m slurm

test-gpu: install
	$(BIN)/python -m pip install --quiet --constraint requirements.txt --editable '.[benchmarks]'
	PYTHON=$(BIN)/python benchmarks/on-gpu

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)/baselines
	$(BIN)/python -m benchmarks

# pip compiles 21cmFAST against libgsl-dev and libfftw3-dev.
$(VENV)/baselines: $(VENV)/installed
	$(BIN)/python -m pip install --quiet --constraint requirements.txt --editable '.[21cmfast,benchmarks]'
	touch $@
