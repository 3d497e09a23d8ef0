PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The pins hold for Python 3.11. Other versions resolve their own.
PINS := $(shell $(PYTHON) -c 'import sys; print("-c constraints.txt" * (sys.version_info[:2] == (3, 11)))')
PIP := $(BIN)/python -m pip --disable-pip-version-check install $(PINS)

.PHONY: install demo test lint

install: $(VENV)/installed

demo: install
	$(BIN)/mufora replay --config config/demo.yaml

test: lint
	$(BIN)/python -m pytest -n 2 --dist worksteal

lint: $(VENV)/test-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

# With a ROS 2 sourced, that is used. Without, standalone/ brings one.
$(VENV)/installed: setup.py constraints.txt standalone/pyproject.toml
	$(PYTHON) -m venv $(if $(ROS_DISTRO),--system-site-packages) $(VENV)
	$(if $(ROS_DISTRO),,$(PIP) ./standalone)
	$(PIP) -e '.[yolo]'
	touch $@

$(VENV)/test-tools: $(VENV)/installed test/requirements.txt
	$(PIP) -e '.[yolo,rerun,ray,learn]' -r test/requirements.txt
	touch $@
