PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python
PEERS ?= .peers

.PHONY: demo test lint bench bench-peers

demo: .venv/core
	$(BIN)/bness demo

test: .venv/everything
	$(BIN)/bness install-geant4
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/everything
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/everything
	$(BIN)/bness install-geant4
	$(BIN)/python benchmarks/tagging.py
	$(BIN)/python benchmarks/memory.py
	$(BIN)/python benchmarks/geant4.py

bench-peers: .venv/everything
	$(BIN)/python benchmarks/peers.py $(PEERS)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv

.venv/core: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable .
	touch $@

.venv/everything: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable ".[test]"
	touch $@
