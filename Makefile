PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
export DAGSTER_DISABLE_TELEMETRY := 1

.PHONY: setup demo test lint ui

setup: .venv/.everything .env

demo: .venv/.core
	@VOL_SOURCE=demo VOL_DATA_DIR=data/demo $(BIN)/python -m vol_assets.demo

test: .venv/.everything
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: .venv/.everything node_modules/.package-lock.json
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --silent lint

ui: setup
	DAGSTER_HOME="$(CURDIR)/dagster_home" $(BIN)/dagster dev --workspace workspace.yaml

$(BIN)/python:
	@$(PYTHON) -c 'import sys; (3, 11) <= sys.version_info < (3, 15) or sys.exit("Needs Python 3.11 to 3.14: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv .venv

# The demo does without torch, which is a large download.
.venv/.core: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

.venv/.everything: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[train,dask,benchmark,dev]"
	@touch .venv/.core $@

node_modules/.package-lock.json: package-lock.json
	npm ci --silent

.env:
	{ cat .env.example; echo 'DAGSTER_HOME="$(CURDIR)/dagster_home"'; } > $@
