PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint kafka bench dashboard

demo: .venv/installed
	$(BIN)/stream-monitor demo

test: lint
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

kafka: .venv/installed
	$(BIN)/python -m harness.broker

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks $(ONLY)

dashboard: .venv/installed-dev
	$(BIN)/python deploy/grafana/build_dashboard.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed

.venv/installed-bench: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev,bench]'
	touch $@ .venv/installed .venv/installed-dev
