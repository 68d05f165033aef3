# Each target makes its own virtual environment. To use another torch: make test TORCH=torch==2.11.0
PYTHON ?= python3
TORCH ?= torch==2.13.0

.PHONY: demo test lint

demo: .venv-demo/installed
	.venv-demo/bin/hopmatch demo

test: .venv/installed
	.venv/bin/python -m pytest --numprocesses 2

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

.venv/installed: EXTRAS = [dev]

%/installed: pyproject.toml
	$(PYTHON) -m venv $*
	$*/bin/python -m pip install --quiet "$(TORCH)" --editable ".$(EXTRAS)"
	touch $@
