PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint wheel bench

demo: .venv/installed
	$(BIN)/walkwise demo

test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Builds the wheel, and runs the demo from it outside the checkout.
wheel: .venv/installed
	rm -rf dist
	$(BIN)/python -m build --wheel
	elsewhere=$$(mktemp -d) && trap 'rm -rf "$$elsewhere"' EXIT && \
	$(BIN)/pip install --quiet --no-deps --target "$$elsewhere" dist/*.whl && \
	cd "$$elsewhere" && export PYTHONPATH="$$elsewhere" && \
	"$(CURDIR)/$(BIN)/python" -c "import os, walkwise; assert os.path.samefile(walkwise.__path__[0], 'walkwise')" && \
	"$(CURDIR)/$(BIN)/python" bin/walkwise demo

bench: .venv/installed
	$(BIN)/python -m benchmarks.speed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable ".[dev]"
	touch $@
