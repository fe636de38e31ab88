# Everything is installed into .venv, at the versions in constraints.txt.
PYTHON ?= python3
SLOW_MARKERS ?= slow
BIN := .venv/bin
PYTEST := $(BIN)/pytest -n auto --dist worksteal

.PHONY: install demo reports lab test test-slow lint bench pins

install: .venv/with-run

demo: .venv/with-run
	GENESEL_OFFLINE=1 $(BIN)/genesel demo

reports: .venv/with-run
	$(BIN)/genesel run

lab: .venv/with-run
	$(BIN)/jupyter lab notebooks

test: .venv/with-test
	$(PYTEST) -m 'not slow'

test-slow: .venv/with-test
	$(PYTEST) -m '$(SLOW_MARKERS)'

lint: .venv/with-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	npx --yes @biomejs/biome@2.6.13 lint --error-on-warnings genesel/templates/page.js

bench: .venv/with-bench
	$(BIN)/python -m benchmarks

# Record the versions that are installed now.
pins: .venv/with-test .venv/with-bench
	$(BIN)/pip list --format=freeze --exclude genesel --exclude pip > constraints.txt

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/with-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.$(if $(filter run,$*),,[$*])'
	touch $@
