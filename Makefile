PYTHON ?= python3
BIN := .venv/bin
PEERS := .venv-bench/bin

.PHONY: install run test test-servers lint bench

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@

run: install
	$(BIN)/calibrant run $(ARGS)

test: install
	$(BIN)/pytest -n 2 -m 'not servers' $(ARGS)

test-servers: install
	$(BIN)/pytest -n 2 -m servers $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv-bench/installed: benchmarks/peers.txt
	$(PYTHON) -m venv .venv-bench
	$(PEERS)/python -m pip install --quiet -r benchmarks/peers.txt
	touch $@

bench: install .venv-bench/installed
	PYTHONPATH=src $(PEERS)/python benchmarks/peers.py
	PYTHONPATH=src $(PEERS)/python benchmarks/mending.py
	$(BIN)/python benchmarks/segments.py speed
	$(BIN)/python benchmarks/scale.py
	$(BIN)/python benchmarks/interfaces.py
	$(BIN)/python benchmarks/large.py
	PEERS=$(PEERS)/python $(BIN)/python benchmarks/vision.py
	$(BIN)/python benchmarks/batch.py
	$(BIN)/python benchmarks/training.py --steps 400
	$(BIN)/python benchmarks/pipeline.py quick overhead
