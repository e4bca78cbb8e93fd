BIN := .venv/bin
# gpu-check never makes .venv, whose torch may be a CPU build. It takes PYTHON, or else .venv's, or else python3.
GPU_PYTHON := $(or $(PYTHON),$(wildcard $(BIN)/python),python3)
PYTHON ?= python3
OUT ?= reports
WHEELS_FOR ?= 3.12
INSTALLED := .venv/.installed
TESTS := $(BIN)/pytest -q -n auto --dist worksteal

.PHONY: demo docs test test-slow lint check-wheel demo-model faults gpu-check gpu-rehearsal gpu-wheels

demo: $(INSTALLED)
	$(BIN)/pytest suites/

docs: $(INSTALLED)
	$(BIN)/python -m docs.reference.generate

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

gpu-check:
	$(GPU_PYTHON) -m benchmarks.gpu_check --out="$(OUT)" $(if $(PHOTOGRAPHS),--photographs="$(PHOTOGRAPHS)")

# STANDIN is a folder with a standin.py, which imitates CUDA on a CPU build of torch.
gpu-rehearsal: $(INSTALLED)
	$(BIN)/python -m benchmarks.gpu_check --out="$(OUT)" --standin="$(STANDIN)"

# Fills wheels/, for a GPU machine that has no network. WHEELS_FOR is its version of Python.
gpu-wheels: $(INSTALLED)
	$(BIN)/python -m benchmarks.gpu_check.wheels $(WHEELS_FOR)

# Development pins torch; pyproject.toml leaves users a range.
$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
