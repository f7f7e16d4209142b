PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python
# The tests run in two processes, whose idle BLAS threads would compete for the cores.
PYTEST_THREADS := OPENBLAS_NUM_THREADS=1
PEERS ?= .peers
DELPHES ?= $(CURDIR)/.delphes
ONNXRUNTIME := "onnxruntime-cpp=*=*cpu"
OLDEST_TESTS := tests/released tests/cli/test_commands.py tests/io/writers tests/io/test_remote.py \
	tests/io/formats/test_public_files.py tests/reco/test_clustering.py tests/nn \
	tests/simulation/generators/test_hepmc.py tests/docs/test_lhe_how_to.py \
	tests/taggers/cdf/test_training.py tests/weights \
	tests/calibration/two_factors/test_two_factors.py -k "not coffea"

.PHONY: demo test test-cpp test-oldest test-delphes lint docs bench bench-peers

demo: .venv/core
	$(BIN)/bness demo

test: .venv/everything
	$(BIN)/bness install-geant4
	$(BIN)/bness install-evtgen
	$(PYTEST_THREADS) $(BIN)/pytest -n 2 --dist loadfile

# The header of `bness export --to cpp`, against onnxruntime's C++ library. It needs cmake and g++.
test-cpp: .venv/everything .onnxruntime
	BNESS_ONNXRUNTIME=.onnxruntime $(BIN)/pytest tests/workflows/export/test_cpp.py

# Each dependency at the lowest version that pyproject.toml allows, on tests that reach all of them.
test-oldest: .venv-oldest/everything
	$(PYTEST_THREADS) NUMBA_CACHE_DIR=$(CURDIR)/.venv-oldest/kernels \
		.venv-oldest/bin/pytest -n 2 --dist loadfile $(OLDEST_TESTS)

# Against real ROOT and Delphes, which micromamba installs from conda-forge.
test-delphes: .venv/everything
	test -d $(DELPHES) || micromamba create --yes --prefix $(DELPHES) -c conda-forge delphes=3.5.1 $(ONNXRUNTIME)
	BNESS_DELPHES=$(DELPHES) $(BIN)/pytest tests/real_delphes/test_*.py

lint: .venv/everything
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Any warning, such as a broken link or a page that docs/index.md does not list, is an error.
docs: .venv/docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs site

bench: .venv/everything
	$(BIN)/bness install-geant4
	$(BIN)/python benchmarks/tagging.py
	$(BIN)/python benchmarks/memory.py
	$(BIN)/python benchmarks/checks.py
	$(BIN)/python benchmarks/calibration.py
	$(BIN)/python benchmarks/simulation.py
	$(BIN)/python benchmarks/geant4.py
	$(if $(BNESS_REFERENCE_DATA),$(BIN)/python benchmarks/small_jobs.py)
	$(if $(BNESS_REFERENCE_DATA),$(BIN)/python benchmarks/commands.py,@echo "Set BNESS_REFERENCE_DATA to time every command.")

bench-peers: .venv/everything
	$(BIN)/python benchmarks/peers.py $(PEERS)

.onnxruntime:
	micromamba create --quiet --yes --prefix $(CURDIR)/$@ -c conda-forge $(ONNXRUNTIME)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv

.venv/core: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable .
	$(BIN)/python -m compileall -q src
	touch $@

.venv/docs: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable ".[docs]"
	touch $@

.venv/everything: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable ".[test]"
	$(BIN)/python -m compileall -q src
	touch $@

.venv-oldest/everything: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-oldest
	$(BIN)/uv pip install --quiet --python .venv-oldest/bin/python --resolution lowest-direct \
		--only-binary :all: --no-binary bness \
		--editable ".[train,sim,geant4,evtgen,dask,remote]"
	$(BIN)/uv pip install --quiet --python .venv-oldest/bin/python hypothesis pytest pytest-xdist
	touch $@
