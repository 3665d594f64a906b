PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
# A second environment with an old numpy and gym, where tests run the engines' Python layers.
ENGINES_VENV := .venv-engines
OLDEST_VENV := .venv-oldest
ENGINE_REQUIREMENTS := $(wildcard tests/engine_requirements/*.txt)

.PHONY: benchmark test test-needs lint install

benchmark: install
	$(BIN)/python benchmarks/interaction12.py $(ARGS)

test: test-needs
	$(BIN)/python -m pytest -n 2 --dist loadfile $(ARGS)

test-needs: $(VENV)/.dev $(ENGINES_VENV)/.installed $(OLDEST_VENV)
	sh scripts/install-minetest.sh
	sh scripts/install-chromium.sh

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(VENV)/.installed

$(VENV)/.installed: setup.cfg
	$(PYTHON) -m venv $(VENV)
	sh scripts/install-torch.sh $(BIN)/python
	$(BIN)/python -m pip install --quiet -e .
	touch $@

$(VENV)/.dev: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet -e '.[dev,desktop,hub,minari,tensorboard,ui]'
	touch $@

# The engines' declared pins cannot be met together, so the files list every package, pinned.
$(ENGINES_VENV)/.installed: $(ENGINE_REQUIREMENTS) envwrappers/minedojo/requirements.txt
	$(PYTHON) -m venv $(ENGINES_VENV)
	$(ENGINES_VENV)/bin/python -m pip install --quiet --no-deps $(addprefix -r ,$(ENGINE_REQUIREMENTS))
	touch $@

$(OLDEST_VENV):
	sh scripts/make-oldest-python.sh $@
