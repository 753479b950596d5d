PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --disable-pip-version-check --quiet --constraint constraints.txt
WITH_TOOLS := PATH="$$PATH:$(CURDIR)/.cache/tools/bin"
PROMPTFOO := tests/support/node/node_modules/.installed

.PHONY: install demo lint test openapi

install: .venv/.runtime

demo: install
	$(BIN)/casebook run examples/tickets.csv --job examples/tickets.json --name demo
	$(BIN)/casebook predict "$$($(BIN)/casebook jobs demo | awk 'NR == 2 {print $$1}')" \
		examples/new-tickets.txt

lint: .venv/.test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	scripts/install-test-programs
	$(WITH_TOOLS) $(MAKE) $(PROMPTFOO)
	$(BIN)/python scripts/fetch_models.py
	$(BIN)/python -m compileall -q app worker client/casebook migrations
	@# One more process than a two-core machine has, since the fault tests mostly wait.
	$(WITH_TOOLS) $(BIN)/pytest -n 3

openapi: install
	$(BIN)/python scripts/write_openapi.py

$(PROMPTFOO): tests/support/node/package.json
	npm install --prefix $(<D) --ignore-scripts --omit=optional --no-package-lock --no-audit \
		--no-fund --loglevel=error
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

# Torch goes first, so that no other package's range chooses its build.
.venv/.runtime: pyproject.toml constraints.txt | $(BIN)/python
	scripts/install-torch $(BIN)/python
	@echo "Downloading the other packages (about 200 MB). Models follow on first use."
	$(INSTALL) --editable .
	touch $@

.venv/.test: .venv/.runtime
	$(INSTALL) --editable ".[test]"
	touch $@
