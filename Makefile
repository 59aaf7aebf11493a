PYTHON ?= python3
VENV ?= .venv
LOOPBACK_ONLY ?= tests/tools/loopback-only
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
MODELS := transformers,ultralytics,onnx
PYTEST := $(BIN)/pytest --numprocesses auto --dist loadfile \
	--ignore tests/executors/cluster --ignore tests/frameworks

.PHONY: demo test test-long test-frameworks test-cluster test-cluster-slow lint everything

demo: $(VENV)/.has-core
	$(BIN)/gridrank demo demo

test: $(VENV)/.has-test
	$(PYTEST) -m 'not long'
	@echo 'Any skipped tests are listed above, with the reason. Left out are those of'
	@echo '`make test-long`, `make test-frameworks` and `make test-cluster`: see CONTRIBUTING.md.'

test-long: $(VENV)/.has-test
	$(PYTEST) -m long

# Ultralytics and ONNX Runtime report to their makers, so these run where there is only loopback.
test-frameworks: $(VENV)/.has-test,$(MODELS)
	$(LOOPBACK_ONLY) $(BIN)/pytest tests/frameworks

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
everything: $(VENV)/.has-test,test-formats,lint,browser,ray,launcher,$(MODELS),corruptions,mlflow,wandb,visin
	cd $(VENV) && touch .has-core .has-test .has-test,ray,launcher .has-test,$(MODELS) .has-lint

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Each marker file stands for the extras in its name. Some bring an OpenCV that needs libGL, and
# where that cannot load, the build without a GUI is written over it.
$(VENV)/.has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.$(if $(filter core,$*),,[$*])'
	if $(BIN)/python -c 'import cv2' 2>&1 | grep --quiet '^ImportError'; then \
		$(INSTALL) --force-reinstall --no-deps opencv-python-headless; fi
	touch $@
