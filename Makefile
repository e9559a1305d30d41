# Each target makes the environment that it needs, in .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-all test-fast lint reference wheel

demo: .venv/has-jgalign
	$(BIN)/jgalign demo

test: .venv/has-test
	$(BIN)/pytest -q -n 2 --dist worksteal -m "not long"

test-all: .venv/has-test
	$(BIN)/pytest -q -n 2 --dist worksteal

test-fast: .venv/has-test
	$(BIN)/pytest -q -n 2 --dist worksteal -m "not slow and not long" tests

reference: .venv/has-jgalign
	$(BIN)/python docs/reference.py > docs/reference.md

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Builds the wheel, and runs it from an environment and a folder of its own.
wheel: .venv/has-jgalign
	set -e; folder=$$(mktemp -d); trap 'rm -rf "$$folder" "$(CURDIR)/build"' EXIT; \
	$(BIN)/pip wheel -q --no-deps --wheel-dir "$$folder" .; \
	cd "$$folder"; $(PYTHON) -m venv env; env/bin/pip install -q jgalign-*.whl; \
	export XDG_CACHE_HOME="$$folder"; env/bin/jgalign demo; \
	env/bin/jgalign align env/lib/*/site-packages/jgalign/data/novels.*.npz --out aligned

.venv/has-jgalign: setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/has-test .venv/has-lint: .venv/has-%: .venv/has-jgalign
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
