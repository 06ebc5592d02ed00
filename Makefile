PYTHON ?= python3
# implicit has no build for Python 3.15, so the benchmarks' other libraries get an interpreter of their own.
PEERS_PYTHON ?= python3.13
VENV ?= .venv
BIN := $(VENV)/bin
# These three need larger downloads, and results/ does not keep them.
CONFIGS := $(filter-out gowalla ncf next-item,$(basename $(notdir $(wildcard configs/*.yaml))))
AUDIT := $(BIN)/cupcf audit > /dev/null --out results/audits
# The CUPCF paper reports the mean of five folds, so its audits try no other split.
FIVE_FOLDS := --vary folds=5 --vary test_sets=all
FIG_3 := --against configs/published/baselines.csv --vary k=20/40/80/300

.PHONY: help tables check test lint neural bench bench-scale data

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-12s %s\n", $$1, $$2 }' Makefile

tables: data ## Regenerate results/: both papers' tables, the figures and the report
	@set -e; for config in $(CONFIGS); do $(BIN)/cupcf evaluate $$config > /dev/null; done
	@$(AUDIT)/mae cupcf --ranking none $(FIVE_FOLDS)
	@$(AUDIT)/table-7 cupcf --like 4 $(FIVE_FOLDS)
	@$(AUDIT)/fig-3-nhsm-pip-cos $(FIG_3) --method nhsm --method pip --method cos
	@$(AUDIT)/fig-3-src $(FIG_3) --method src
	@$(AUDIT)/relativeness relativeness
	@$(BIN)/cupcf report

check: data ## Recompute every config and check it against results/
	@set -e; for config in $(CONFIGS); do \
		$(BIN)/cupcf compare $$config --against results/$$config --tolerance 1e-6; done

test: $(VENV)/.dev ## Run the tests. Those of the neural models need `make neural`
	$(BIN)/pytest -n auto

lint: neural ## Run ruff, mypy and the check of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

neural: $(VENV)/.neural ## Install PyTorch (about 6 GB), for mypy and the tests of the neural models

bench: $(VENV)/.installed .venv-peers/.installed ## Time cupcf beside seven other libraries (about an hour and a half)
	$(BIN)/python benchmarks/run.py ratings lists protocols tuning features calls reading growth --peers .venv-peers/bin/python $(BENCH)

bench-scale: $(VENV)/.installed ## Time runs on 10 and 25 million ratings (10 minutes)
	$(BIN)/python benchmarks/run.py scale $(BENCH)

data: $(VENV)/.installed
	@$(BIN)/cupcf download ml-100k ml-latest-small-2016 > /dev/null

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/.dev: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	@touch $@

$(VENV)/.neural: $(VENV)/.dev
	$(BIN)/python -m pip install --quiet --editable '.[neural]'
	@touch $@

.venv-peers/.installed: benchmarks/requirements.txt
	$(PEERS_PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet --requirement $<
	@touch $@
