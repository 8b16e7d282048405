PYTHON ?= python3
VENV ?= .venv
OUT ?= benchkit-report
BIN := $(VENV)/bin
INSTALL := -c constraints.txt -e '.[dev]'

export ORT_DISABLE_TELEMETRY := 1

.PHONY: report test lab lint pins

report: $(VENV)/installed
	$(BIN)/benchkit report --demo --out $(OUT)

test: $(VENV)/installed
	$(BIN)/python -m pytest -n auto --maxprocesses 8

lab: $(VENV)/installed
	$(BIN)/python -m jupyterlab --allow-root notebooks

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	shellcheck wrappers/*/run.sh .ci/run
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy benchkit
	for adapter in wrappers/*/*.py; do $(BIN)/mypy "$$adapter" || exit; done

pins: $(VENV)/installed
	$(BIN)/uv pip compile -q pyproject.toml --extra dev --universal --python-version 3.11 \
		--upgrade --no-header --no-annotate -o constraints.txt

# uv is much the quicker; pip steps in where only it knows the way to a registry.
$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q uv && $(BIN)/uv pip install -q --python $(BIN)/python --compile-bytecode $(INSTALL) \
		|| $(BIN)/python -m pip install -q $(INSTALL)
	touch $@
