PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
# Holds a newer processor to the kernels of one without AVX-512 and VNNI.
AVX2 := ATEN_CPU_CAPABILITY=avx2 ONEDNN_MAX_CPU_ISA=AVX2 MKL_ENABLE_INSTRUCTIONS=AVX2 FBGEMM_ENABLE_INSTRUCTIONS=AVX2

.PHONY: reproduce test avx2 quick lint figures lab llama

# All notebooks, with a live run of a small model. Everything goes to runs/.
reproduce: $(READY)
	$(BIN)/cotlab reproduce

# Two workers of one thread each: most of the time goes to imports and kernels, which use only one.
test: export OMP_NUM_THREADS = 1
# Or each of those processes compiles cotlab again, where the environment forbids keeping bytecode.
test: export PYTHONDONTWRITEBYTECODE =
test: llama
	$(MAKE) -j 2 lint avx2
	$(BIN)/pytest -n 2 --dist worksteal --durations 10
	COTLAB_DATA= COTLAB_PROFILE=ci $(BIN)/pytest -n 2 --dist loadscope --nbval --nbval-current-env --nbval-sanitize-with tests/nbval.cfg notebooks

avx2: $(READY)
	$(AVX2) $(BIN)/pytest -m "not slow and not gpu" tests/models/test_engine.py tests/models/test_int8.py tests/attacks/test_scoring.py \
	  -k "int8 or llama or bits or bfloat16 or packed"

# Without real models, kernels and whole data sets.
quick: lint
	$(BIN)/pytest -m "not slow"

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# A real server for the tests of served models. Without one they skip, except in CI.
llama: $(READY)
	@command -v llama-server >/dev/null || test -x .venv/llama/bin/llama-server || { \
	  conda=$$(command -v micromamba || command -v mamba || command -v conda) \
	  && "$$conda" create -q -y -p "$(CURDIR)/.venv/llama" -c conda-forge --override-channels 'llama.cpp=*=cpu*' \
	  || echo "llama.cpp could not be installed from conda-forge. Put llama-server on the PATH to test against it."; }

# Rewrites figures/, the recorded run and the notebooks' outputs.
figures: $(READY)
	$(BIN)/cotlab reproduce --record --out runs/record

lab: $(READY)
	$(BIN)/jupyter lab notebooks/00_start_here.ipynb --ServerApp.root_dir=. \
	  --FileContentsManager.pre_save_hook=cotlab.lab.saving.keep_metadata

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "cotlab needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@
