PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/installed-gmmnet
	$(BIN)/gmmnet demo gmmnet-demo

test: .venv/installed-test
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed-gmmnet: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
