PYTHON ?= python$(shell cat .python-version)
VENV_PYTHON := .venv/bin/python
INSTALL := $(VENV_PYTHON) -m uv pip install --compile-bytecode --editable

.PHONY: setup quickstart test lint bench

setup: .venv/.dev

$(VENV_PYTHON):
	$(PYTHON) -m venv .venv

.venv/bin/uv: | $(VENV_PYTHON)
	$(VENV_PYTHON) -m pip install --quiet uv

.venv/.core: pyproject.toml | .venv/bin/uv
	$(INSTALL) .
	touch $@

.venv/.dev: pyproject.toml | .venv/bin/uv
	$(INSTALL) '.[dev]'
	touch $@ .venv/.core

quickstart: .venv/.core
	$(VENV_PYTHON) -m offline_dqn out=quickstart

test: setup
	$(VENV_PYTHON) -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: setup
	$(VENV_PYTHON) -m ruff check .
	$(VENV_PYTHON) -m ruff format --check .
	$(VENV_PYTHON) -m mypy

bench: setup
	$(VENV_PYTHON) -m benchmarks.cpu
	$(VENV_PYTHON) -m benchmarks.tricks
	$(VENV_PYTHON) -m benchmarks.collect
	$(VENV_PYTHON) -m benchmarks.scale
	$(VENV_PYTHON) -m benchmarks.commands
	$(VENV_PYTHON) -m benchmarks.agreement
	$(VENV_PYTHON) -m benchmarks.docs
