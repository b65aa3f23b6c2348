PYTHON ?= python3
BIN := .venv/bin
EXTRAS := dev,amr,deepspeed,onnx,open-clip,segment,motion

.PHONY: demo test test-slow lint

demo: .venv/.base
	$(BIN)/feint demo

test: .venv/.extras
	$(BIN)/pytest -m "not slow"

test-slow: .venv/.extras
	$(BIN)/pytest -m slow

lint: .venv/.extras
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e .
	touch $@

.venv/.extras: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e ".[$(EXTRAS)]"
	touch .venv/.base $@
