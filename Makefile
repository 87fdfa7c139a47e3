# Each target sets up what it needs in .venv. Only Python 3.11 or newer is required.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile
UV := uv==0.13.15

# uv is several times quicker. pip steps in where only pip's own settings reach the packages.
install = $(PIP) $(UV) && $(BIN)/uv pip install --quiet --python $(BIN)/python -c constraints.txt $(1) \
	|| $(PIP) -c constraints.txt $(1)

# Nothing is compiled at install time, so Python must be free to cache the modules that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test lint format benchmarks pins

# Flags go in ARGS: make run ARGS="--port 9000"
run: $(VENV)/.run-installed
	exec $(BIN)/elmstream serve $(ARGS)

test: $(VENV)/.dev-installed
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist loadfile $(ARGS)

lint: $(VENV)/.dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.dev-installed
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# Installs the peers that benchmarks/ compares with.
benchmarks: | $(BIN)/pip
	$(call install,-e '.[benchmarks]')

# Rewrites constraints.txt after a change to the dependencies. ARGS=--upgrade moves every pin.
pins: | $(BIN)/pip
	$(PIP) $(UV)
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-annotate \
		--custom-compile-command "make pins" -o constraints.txt $(ARGS) pyproject.toml

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "elmstream needs Python 3.11 or newer. Name one: make PYTHON=python3.12"; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run-installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing elmstream into $(VENV) (once)."
	@$(call install,-e .)
	@touch $@

$(VENV)/.dev-installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing elmstream and its test tools into $(VENV) (once)."
	@$(call install,-e '.[dev]')
	@touch $@ $(VENV)/.run-installed
