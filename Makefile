# Every target sets up what it needs in .venv. See nbs/manual/contributing.qmd.

PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

# pip prefers PyTorch's CPU build to the far larger CUDA build wherever an index offers it.
# CPU_INDEX names one more index to look in, on a machine without an NVIDIA card.
ifeq ($(shell command -v nvidia-smi || true),)
INDEX := $(if $(CPU_INDEX),--extra-index-url $(CPU_INDEX))
endif
INSTALL := @echo "Installing into .venv; the first time takes a few minutes."; \
	$(BIN)/python -m pip install --quiet --constraint requirements.lock $(INDEX)

CONDA := $(firstword $(shell command -v micromamba; command -v mamba; command -v conda; true))
ifeq ($(shell command -v quarto || true),)
QUARTO_ENV := .quarto-env/bin/quarto
WITH_QUARTO := $(CONDA) run --prefix "$(CURDIR)/.quarto-env"
endif

NPM := $(shell command -v npm || true)
JS_TOOLS := typescript@7.1.2 @biomejs/biome@2.6.11

CHECKS := check-pytest check-browser check-notebooks check-export check-docs check-style check-types check-javascript
# The slow tests that need no download: each later chapter's planted edits, and all the rest.
PLANTED := $(patsubst tests/planted/%.py,planted-%,$(wildcard tests/planted/0[2-9]*.py))
GUARDS := slow-others $(PLANTED)
.PHONY: help demo test guards slow lab export notebooks docs address benchmarks $(CHECKS) $(GUARDS)

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / {printf "make %-11s %s\n", $$1, $$2}' Makefile

demo: .venv/has-package ## Train a translator for two minutes
	$(BIN)/transformer-scratch train --minutes 2 --out runs/demo-$$(date +%Y%m%d-%H%M%S)

test: .venv/has-dev ## Run every notebook, test and check
	@$(MAKE) --no-print-directory --jobs 2 --keep-going $(CHECKS)
	@echo "All checks passed."

guards: .venv/has-dev ## Run the slow tests that need no download
	@$(MAKE) --no-print-directory --jobs 2 --keep-going $(GUARDS)
	@echo "All guards passed."

slow: guards ## Run those, and the tests that download
	$(BIN)/pytest --quiet -m downloads

lab: .venv/has-lab ## Open the book in JupyterLab
	$(BIN)/jupyter lab nbs

export: .venv/has-dev ## Format and clean the notebooks, and write the package from them
	$(BIN)/ruff format --quiet nbs
	$(BIN)/nbdev_clean
	$(BIN)/nbdev_export

notebooks: export ## Run the notebooks (or only NB="nbs/a.ipynb ...") and store their outputs
	$(BIN)/python scripts/refresh.py $(NB)

docs: .venv/has-dev $(QUARTO_ENV) ## Build the site in docs/ from the stored outputs
	$(WITH_QUARTO) $(BIN)/python scripts/build_docs.py

address: .venv/has-dev ## Tell the package, the notebooks and the site their REPOSITORY=https://...
	$(BIN)/python scripts/site_address.py "$(REPOSITORY)" "$(SITE)"
	$(BIN)/nbdev_export
	$(BIN)/python scripts/setup_cells.py
	$(BIN)/nbdev_clean
	@$(MAKE) --no-print-directory docs

benchmarks: .venv/has-benchmarks ## Measure speed beside the peers
	$(BIN)/python benchmarks/run.py

# The checks run side by side, so each process gets one thread.
$(CHECKS) $(GUARDS): export OMP_NUM_THREADS := 1
$(CHECKS) $(GUARDS): export TRANSFORMER_SCRATCH_OFFLINE := 1
$(CHECKS) $(GUARDS): export HF_HUB_OFFLINE := 1
$(filter-out check-javascript,$(CHECKS)) $(GUARDS): .venv/has-dev

check-notebooks:
	$(BIN)/python scripts/check_notebooks.py

check-pytest:
	$(BIN)/pytest --quiet -m 'not slow and not browser'

check-browser:
	$(BIN)/pytest --quiet -m 'not slow and browser'

$(PLANTED): planted-%:
	$(BIN)/pytest --quiet -m slow tests/test_planted_edits.py -k $*

slow-others:
	$(BIN)/pytest --quiet -m 'slow and not downloads' --ignore tests/test_planted_edits.py

check-export:
	$(BIN)/python scripts/check_export.py

check-docs:
	$(BIN)/python scripts/check_docs.py

check-style:
	$(BIN)/ruff check
	$(BIN)/ruff format --check

check-types:
	$(BIN)/mypy

check-javascript: $(if $(NPM),.node-env/has-tools)
ifeq ($(NPM),)
	@echo "THE JAVASCRIPT IS NOT TYPE-CHECKED OR LINTED: put Node.js and npm on the PATH."
else
	.node-env/node_modules/.bin/tsc --project jsconfig.json
	.node-env/node_modules/.bin/biome lint --error-on-warnings
endif

.node-env/has-tools: Makefile
	npm install --prefix .node-env --no-save --no-package-lock --ignore-scripts --no-audit --no-fund $(JS_TOOLS)
	@touch $@

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: name one with PYTHON=python3.12.")'
	$(PYTHON) -m venv .venv

.venv/has-package: settings.ini requirements.lock | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

.venv/has-dev .venv/has-benchmarks: .venv/has-%: settings.ini requirements.lock | $(BIN)/python
	$(INSTALL) --editable '.[$*]'
	@touch .venv/has-package $@

.venv/has-lab: .venv/has-dev
	$(INSTALL) jupyterlab
	@touch $@

.quarto-env/bin/quarto:
	@test -n "$(CONDA)" || { echo "Put Quarto on the PATH, or micromamba, mamba or conda to install it with."; exit 1; }
	$(CONDA) create --yes --quiet --prefix "$(CURDIR)/.quarto-env" --channel conda-forge quarto=1.9.38
