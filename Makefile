PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
# A second environment with an old numpy and gym, where tests run the engines' Python layers.
ENGINES_VENV := .venv-engines
OLDEST_VENV := .venv-oldest
ENGINE_REQUIREMENTS := $(wildcard tests/engine_requirements/*.txt)
INSTALL := sh scripts/install-packages.sh

.PHONY: benchmark test test-all test-needs programs models lint install

benchmark: install
	$(BIN)/crossview benchmark $(ARGS)

# Three workers keep two cores busy, since one mostly waits. See tests/scheduling.py.
PYTEST := $(BIN)/python -m pytest -n 3 --dist loadfile --no-loadscope-reorder

test: test-needs
	$(PYTEST) -m 'not heavy' $(ARGS)

test-all: test-needs $(OLDEST_VENV)
	$(PYTEST) $(ARGS)

test-needs: $(VENV)/.collected $(ENGINES_VENV)/.installed programs models

programs:
	sh scripts/install-minetest.sh
	sh scripts/install-chromium.sh

models: $(VENV)/.dev
	$(BIN)/python -m tests.hub

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(VENV)/.installed

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet 'uv>=0.13'

# torch comes first. Left to choose, uv would take a CUDA build.
$(VENV)/.installed: setup.cfg | $(BIN)/uv
	sh scripts/install-torch.sh $(BIN)/python
	$(INSTALL) $(BIN)/python -e .
	touch $@

$(VENV)/.dev: $(VENV)/.installed
	$(INSTALL) $(BIN)/python -e '.[accelerate,dev,desktop,hub,minari,onnx,ray,speed,tensorboard,ui]'
	touch $@

# Compiles what the tests import once, or every worker would. The test run reports any error.
$(VENV)/.collected: $(VENV)/.dev
	-$(BIN)/python -m pytest --collect-only >/dev/null
	touch $@

# The engines' declared pins cannot be met together, so the files list every package, pinned.
$(ENGINES_VENV)/.installed: $(ENGINE_REQUIREMENTS) envwrappers/minedojo/requirements.txt | $(BIN)/uv
	$(PYTHON) -m venv --without-pip $(ENGINES_VENV)
	$(INSTALL) $(ENGINES_VENV)/bin/python --no-deps $(addprefix -r ,$(ENGINE_REQUIREMENTS))
	touch $@

$(OLDEST_VENV): | $(BIN)/uv
	sh scripts/make-oldest-python.sh $@
