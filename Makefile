PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
WEED := $(or $(shell command -v weed),.tools/bin/weed)
GLTF := tests/support/gltf/node_modules

.PHONY: install demo test faults lint wheel constraints

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable ".[dev]"
	touch $@

# SeaweedFS is the S3 server that the tests start. Without it they skip.
.tools/bin/weed:
	@conda=$$(command -v micromamba || command -v mamba || command -v conda) && \
	  "$$conda" create --yes --quiet --prefix "$(CURDIR)/.tools" --override-channels --channel conda-forge "seaweedfs=4.18" || \
	  echo "SeaweedFS was not fetched, so the tests on S3 will skip. It needs micromamba, mamba or conda." >&2

# Khronos's validator and three.js read the glTF files that the tests write. Without them those tests skip.
$(GLTF): tests/support/gltf/package.json
	@cd $(dir $@) && npm install --no-package-lock --no-audit --no-fund --silent && touch node_modules || \
	  echo "The glTF readers were not fetched, so their tests will skip. They need Node.js and npm." >&2

demo: $(INSTALLED)
	$(BIN)/handspan train demo

test: $(INSTALLED) $(WEED) $(GLTF)
	PATH="$(CURDIR)/.tools/bin:$$PATH" $(BIN)/pytest --numprocesses 2 --dist worksteal $(ARGS)

# Also needs PostgreSQL's initdb, on PATH or where Debian puts it.
faults: $(INSTALLED) $(WEED)
	PATH="$(CURDIR)/.tools/bin:$$PATH" $(BIN)/pytest -m lab $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel: $(INSTALLED)
	$(BIN)/python -m build --wheel

# Pins what is installed. torch chooses its own CUDA libraries, which differ between platforms.
constraints:
	$(BIN)/pip list --format=freeze --exclude-editable | grep -viE '^(nvidia-|cuda-|triton|pip=|setuptools=)' > constraints.txt
