PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
FOLDERS := api cli formats impl model properties traces
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: verify test test-all lint clean

verify: $(VENV)/.has-runtime
	$(BIN)/allocward verify

test: $(VENV)/.has-test
	$(BIN)/pytest -n 2 -m "not slow"

test-all: $(VENV)/.has-test
	$(BIN)/pytest -n 2

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@# mypy needs the folders under the name that they are installed by.
	mkdir -p build/typing/allocward
	for folder in $(FOLDERS); do ln -sfn ../../../$$folder build/typing/allocward/$$folder; done
	$(BIN)/mypy

clean:
	rm -rf $(VENV) build dist *.egg-info

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-runtime: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
