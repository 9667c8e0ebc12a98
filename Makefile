PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
WHEEL_PYTHON ?= $(BIN)/python
INSTALL := $(BIN)/python -m pip install --quiet
# The release that the examples were measured with.
TORCH ?= torch==2.13.0

.PHONY: demo lab test test-slow test-model test-browser test-wheel lint chromium

demo: $(VENV)/.local
	$(BIN)/adgtk-nb run knowledge-on-off --workers 2
	@$(BIN)/adgtk-nb study run knowledge

lab: $(VENV)/.base
	$(BIN)/jupyter lab --notebook-dir=. notebooks/01-first-experiment.ipynb

test: $(VENV)/.dev
	$(BIN)/pytest -n 2

test-slow: $(VENV)/.dev
	$(BIN)/pytest -n 2 -m slow

test-model: $(VENV)/.dev $(VENV)/.local chromium
	$(INSTALL) "transformers[serving]" $(TORCH)
	sh .ci/llama-server $(BIN)/python
	$(BIN)/pytest -m model

test-browser: $(VENV)/.dev chromium
	$(BIN)/pytest -m "browser and not model"

# The tests drive the Chromium on PATH, or the one that CHROMIUM names.
chromium:
	@test -n "$$CHROMIUM" || command -v chromium chromium-browser >/dev/null || sh .ci/apt-install chromium

test-wheel: $(VENV)/.dev
	sh .ci/try-wheel $(BIN)/python $(WHEEL_PYTHON)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(INSTALL) -e .
	@touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(INSTALL) -e ".[dev]"
	@touch $@

$(VENV)/.local: pyproject.toml | $(BIN)/python
	$(INSTALL) $(TORCH) -e ".[local]"
	@touch $@
