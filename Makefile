PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: reproduce test quick lint figures lab

# All notebooks, with a live run of a small model. Everything goes to runs/.
reproduce: $(READY)
	$(BIN)/cotlab reproduce

test: lint
	$(BIN)/pytest
	COTLAB_PROFILE=ci $(BIN)/pytest --nbval --nbval-current-env --nbval-sanitize-with tests/nbval.cfg notebooks

# Without real models, kernels and whole data sets.
quick: lint
	$(BIN)/pytest -m "not slow"

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Rewrites figures/, the recorded run and the notebooks' outputs.
figures: $(READY)
	$(BIN)/cotlab reproduce --record --out runs/record

lab: $(READY)
	$(BIN)/jupyter lab notebooks/00_start_here.ipynb --ServerApp.root_dir=.

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "cotlab needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@
