PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint format bench

demo: $(VENV)/.core
	$(BIN)/python examples/make_demo.py out/demo
	$(BIN)/unsatz score out/demo/candidates.jsonl out/demo/counts.csv --out out/demo/ranking.csv --plot out/demo/best.png
	$(BIN)/unsatz enso grade top-agent top-agent-simplified reference --obs twin --seeds 4 --report out/demo/enso.html
	@echo "out/demo has the whole ranking (ranking.csv), the best fit (best.png) and the ENSO report (enso.html)"

test: $(VENV)/.dev
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

bench: $(VENV)/.bench $(VENV)/.dev
	@status=0; for name in scoring gpu scaling memory commands enso game searchers discovery budget simplify tuning; do $(BIN)/python benchmarks/$$name.py || status=1; done; exit $$status

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e .
	touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e ".[$*]"
	touch $@
