PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
FOLDERS := api cli formats impl model properties traces
NOMADS ?= build/nomads
WINDOWS := build/wine/python
OLDEST_NOMAD := build/nomad/bin/nomad
NEWER_NOMADS := $(foreach release,1.7.7 1.9.7 1.11.3,$(NOMADS)/$(release)/bin/nomad)
NEWEST_NOMAD := $(lastword $(NEWER_NOMADS))
ON_RELEASES := PYTHONPATH=tests $(BIN)/python -m releases -n 2 --dist worksteal
WITH_NEWEST := PATH="$(abspath $(dir $(NEWEST_NOMAD))):$$PATH" PYTHONPATH=tests $(BIN)/python
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: bench docs notebooks verify test test-slow test-newest releases nomad-table hunt findings lint clean mutants wine

verify: $(VENV)/.has-runtime
	$(BIN)/allocward verify

test: $(VENV)/.has-test
	$(BIN)/pytest -n 2 --dist worksteal -m "not slow"

test-slow: $(VENV)/.has-test
	$(BIN)/pytest -n 2 --dist worksteal -m slow

test-newest: $(VENV)/.has-test $(NEWEST_NOMAD)
	$(ON_RELEASES) --nomad $(NEWEST_NOMAD)

releases: $(VENV)/.has-test $(OLDEST_NOMAD) $(NEWER_NOMADS)
	$(ON_RELEASES) --write docs/cluster.md $(addprefix --nomad ,$(OLDEST_NOMAD) $(NEWER_NOMADS))

nomad-table: $(VENV)/.has-test $(OLDEST_NOMAD) $(NEWER_NOMADS)
	PYTHONPATH=tests $(BIN)/python -m releases.scenarios $(OLDEST_NOMAD) $(NEWER_NOMADS)

hunt: $(VENV)/.has-runtime $(NEWEST_NOMAD)
	$(WITH_NEWEST) -m hunt $(HUNT)

findings: $(VENV)/.has-test $(NEWEST_NOMAD)
	$(WITH_NEWEST) -m releases.findings $(FINDINGS)

mutants: $(VENV)/.has-runtime
	PYTHONPATH=tests $(BIN)/python -m mutation $(MUTANTS)

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@# mypy needs the folders under the name that they are installed by.
	mkdir -p build/typing/allocward
	for folder in $(FOLDERS); do ln -sfn ../../../$$folder build/typing/allocward/$$folder; done
	$(BIN)/mypy

bench: $(VENV)/.has-bench
	PYTHONPATH=tests $(BIN)/python -m bench $(BENCH)

# Wine 8 cannot load later builds of pydantic and cramjam.
wine: $(VENV)/.has-runtime $(WINDOWS)/python.exe
	rm -rf build/lib
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir $(WINDOWS)/.. .
	$(BIN)/pip install --quiet --upgrade --target $(WINDOWS)/Lib/site-packages --only-binary=:all: \
		--platform win_amd64 --python-version 3.11 $(WINDOWS)/../allocward-*.whl \
		colorama pydantic==2.7.0 cramjam==2.8.3 hypothesis==6.130.0
	PYTHONPATH=tests $(BIN)/python -m wine $(WINDOWS)

docs: $(VENV)/.has-runtime
	$(BIN)/allocward spec > docs/spec.md

notebooks: $(VENV)/.has-test
	$(BIN)/python tests/support/notebooks.py

clean:
	rm -rf $(VENV) build dist *.egg-info

$(OLDEST_NOMAD):
	micromamba create -y -q -p $(abspath $(@D)/..) -c conda-forge nomad=1.6.3

$(NOMADS)/%/bin/nomad:
	micromamba create -y -q -p $(abspath $(@D)/..) -c conda-forge nomad=$*

$(WINDOWS)/python.exe:
	micromamba create -y -q -p $(abspath $(@D)) --platform win-64 -c conda-forge python=3.11

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-runtime: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
