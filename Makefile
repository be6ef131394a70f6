PYTHON ?= python3
VENV_PYTHON := .venv/bin/python

.PHONY: setup quickstart test lint bench

setup: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(VENV_PYTHON) -m pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

quickstart: setup
	$(VENV_PYTHON) -m offline_dqn out=quickstart

test: setup
	$(VENV_PYTHON) -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: setup
	$(VENV_PYTHON) -m ruff check .
	$(VENV_PYTHON) -m ruff format --check .
	$(VENV_PYTHON) -m mypy

bench: setup
	$(VENV_PYTHON) -m benchmarks.cpu
	$(VENV_PYTHON) -m benchmarks.scale
	$(VENV_PYTHON) -m benchmarks.commands
	$(VENV_PYTHON) -m benchmarks.agreement
	$(VENV_PYTHON) -m benchmarks.docs
