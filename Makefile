PYTHON ?= python3
VENV ?= .venv
LOOPBACK_ONLY ?= tests/tools/loopback-only
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test test-cluster test-cluster-slow lint everything

demo: $(VENV)/.has-core
	$(BIN)/gridrank demo demo

test: $(VENV)/.has-test
	$(BIN)/pytest --numprocesses auto --dist loadfile --ignore tests/executors/cluster

# Ray calls cloud metadata addresses, so these run where there is only loopback.
test-cluster: $(VENV)/.has-test,ray,launcher
	$(LOOPBACK_ONLY) $(BIN)/pytest --numprocesses 2 --dist loadfile tests/executors/cluster

test-cluster-slow: $(VENV)/.has-test,ray,launcher
	$(LOOPBACK_ONLY) $(BIN)/pytest --numprocesses 2 --dist loadfile tests/executors/cluster -m slow

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Every extra, so that no test has to skip.
everything: $(VENV)/.has-test,lint,browser,ray,launcher,transformers,corruptions,mlflow,wandb,visin
	cd $(VENV) && touch .has-core .has-test .has-test,ray,launcher .has-lint

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Each marker file stands for the extras in its name.
$(VENV)/.has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.$(if $(filter core,$*),,[$*])'
	touch $@
