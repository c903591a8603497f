PYTHON ?= python3
BIN := .venv/bin
RESOLVE := $(BIN)/uv pip compile --quiet --python-version 3.11 --no-header --no-annotate
COMPILE := $(RESOLVE) --universal
PRODUCT := $(addprefix requirements/,serve.in train.in postgres.in stdf.in)
LOWEST := .venv-lowest

.PHONY: run install test test-quick test-lowest lint pins

run: install
	$(BIN)/chipqa demo

install: .venv/train.installed

test: .venv/dev.installed
	$(BIN)/python -m pytest --numprocesses auto --dist worksteal

test-quick: .venv/dev.installed
	$(BIN)/python -m pytest --numprocesses auto -m 'not slow'

# The quick tests, on the oldest version that each of the product's requirements allows.
# Those use what their own, newest, dependencies have since deprecated.
test-lowest: .venv/dev.installed
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(RESOLVE) --resolution lowest-direct --no-deps $(PRODUCT) > $(LOWEST)/lowest.txt
	$(BIN)/uv pip install --quiet --python $(LOWEST) -c $(LOWEST)/lowest.txt -r requirements/dev.in -e .
	$(LOWEST)/bin/python -m pytest --numprocesses auto -m 'not slow' -W ignore::DeprecationWarning

# The last two steps stand in for Windows: its types, and a wheel of every requirement.
lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32
	$(RESOLVE) --python-platform windows --only-binary :all: -c requirements/dev.txt $(PRODUCT) >/dev/null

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
