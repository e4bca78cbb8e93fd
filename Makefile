PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
TESTS := $(BIN)/pytest -q -n auto --dist worksteal

.PHONY: demo test test-slow lint check-wheel demo-model faults

demo: $(INSTALLED)
	$(BIN)/pytest suites/

test: $(INSTALLED)
	$(TESTS) -m "not slow"

test-slow: $(INSTALLED)
	$(TESTS) -m slow

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The wheel is built from the sdist, so this checks both.
check-wheel: $(INSTALLED)
	rm -rf dist
	$(BIN)/python -m build --quiet
	.ci/check-install dist/*.whl

demo-model: $(INSTALLED)
	$(BIN)/python -m fixtures.training

faults: $(INSTALLED)
	$(BIN)/python -m fixtures.faults.matrix
	$(BIN)/python -m fixtures.faults.history

# Development pins torch; pyproject.toml leaves users a range.
$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
