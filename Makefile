PYTHON ?= python3
BIN := .venv/bin
COMPILE := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate

.PHONY: run install test test-quick lint pins

run: install
	$(BIN)/chipqa demo

install: .venv/train.installed

test: .venv/dev.installed
	$(BIN)/python -m pytest --numprocesses auto

test-quick: .venv/dev.installed
	$(BIN)/python -m pytest --numprocesses auto -m 'not slow'

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The images get the versions that the tests ran on.
pins: .venv/dev.installed
	cd requirements && ../$(COMPILE) dev.in -o dev.txt
	cd requirements && ../$(COMPILE) -c dev.txt serve.in postgres.in > serve.txt
	cd requirements && ../$(COMPILE) -c dev.txt serve.in postgres.in train.in stdf.in > train.txt

.venv/%.installed: requirements/%.txt pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement $<
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@
