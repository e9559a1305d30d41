# Each target makes the environment that it needs, in .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/has-jgalign
	$(BIN)/jgalign demo

test: .venv/has-test
	$(BIN)/pytest -q -n 2

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/has-jgalign: setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/has-test .venv/has-lint: .venv/has-%: .venv/has-jgalign
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
