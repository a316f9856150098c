# Each target installs what it needs, at the versions in constraints.txt.
PYTHON ?= python3.15
# onnxruntime, a benchmark peer, has no build for Python 3.15.
ONNX_PYTHON ?= python3.14
PORT ?= 8000

PIP_INSTALL = install --quiet --disable-pip-version-check --constraint constraints.txt
REQUIREMENTS = pyproject.toml constraints.txt

.PHONY: demo test lint benchmarks faults constraints

demo: .venv/installed
	.venv/bin/rulewood demo --port $(PORT)

test: .venv/installed-dev .venv/node/installed
	.venv/bin/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: .venv/installed-dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-logo

benchmarks: .venv/installed-benchmarks .venv-onnx/installed
	.venv/bin/python -m tests.benchmarks $(ONLY)

faults: .venv/installed-benchmarks
	.venv/bin/python -m tests.faults $(ONLY)

# Pins the latest release of every library. A library that both environments use gets one version.
constraints:
	$(PYTHON) -m venv --clear .venv-constraints
	.venv-constraints/bin/pip install --quiet --disable-pip-version-check --editable '.[benchmarks]'
	$(ONNX_PYTHON) -m venv .venv-constraints/onnx
	.venv-constraints/bin/pip list --format freeze --exclude-editable > .venv-constraints/main.txt
	.venv-constraints/onnx/bin/pip install --quiet --disable-pip-version-check --group onnx-peer \
		--constraint .venv-constraints/main.txt
	for pip in .venv-constraints/bin/pip .venv-constraints/onnx/bin/pip; do \
		$$pip list --format freeze --exclude-editable --exclude pip; \
	done | LC_ALL=C sort --ignore-case --unique > constraints.txt
	rm -r .venv-constraints

# This replaces an environment that has another version of Python.
.venv/bin/python3.15:
	$(PYTHON) -m venv --clear .venv

.venv/installed: $(REQUIREMENTS) | .venv/bin/python3.15
	.venv/bin/pip $(PIP_INSTALL) --editable .
	@touch $@

.venv/installed-%: $(REQUIREMENTS) | .venv/bin/python3.15
	.venv/bin/pip $(PIP_INSTALL) --editable '.[$*]'
	@touch $@ .venv/installed

.venv-onnx/installed: $(REQUIREMENTS)
	$(ONNX_PYTHON) -m venv .venv-onnx
	.venv-onnx/bin/pip $(PIP_INSTALL) --group onnx-peer
	@touch $@

# The engine that runs exported DMN. Without Node.js 26, its tests skip.
.venv/node/installed: tests/package.json | .venv/bin/python3.15
	@mkdir -p $(@D) && cp $< $(@D)
	-npm install --loglevel error --ignore-scripts --engine-strict --prefix $(@D) && touch $@
