PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: install quickstart test test-faults test-slurm test-gpu lint benchmark

install: $(VENV)/installed

$(VENV)/installed: requirements.txt setup.cfg
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --requirement requirements.txt --editable '.[dev]'
	touch $@

quickstart: install
	$(BIN)/hpcml quickstart

test: install
	$(BIN)/pytest -m "not faults"

test-faults: install
	$(BIN)/pytest -m faults

# As root, with the packages named in tests/slurm/cluster.py.
test-slurm: install
	$(BIN)/python tests/slurm/cluster.py $(BIN)/pytest -m slurm

test-gpu: install
	PYTHON=$(BIN)/python benchmarks/on-gpu

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: install
	$(BIN)/python -m benchmarks.ensemble
	$(BIN)/python -m benchmarks.sweep
	$(BIN)/python -m benchmarks.many_trials
	$(BIN)/python -m benchmarks.forward_model
	$(BIN)/python -m benchmarks.forest_network
	$(BIN)/python -m benchmarks.streaming
