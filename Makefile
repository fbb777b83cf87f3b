PYTHON ?= python$(shell cat .python-version)
OLD_PYTHON ?= python3.11
BIN := .venv/bin
BENCHMARKS ?= graph_search point_search pipeline corrections memory projections detection psma change cohort whole_body adaptation shapes \
	template feedback intake limits restart load pages outcomes everything

.PHONY: demo test lint faults bench trained segmenters lock environment

demo: environment
	@exec $(BIN)/casekin demo

test: environment
	@sh tests/programs.sh
	$(BIN)/python -m compileall -q common services
	$(BIN)/casekin compile
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder

lint: environment node_modules/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	npx eslint
	npx prettier --check 'services/**/*.{js,css}'

faults: environment
	@sh tests/programs.sh
	$(BIN)/python -m benchmarks.faults

bench: environment .venv-radiomics/installed
	@sh tests/programs.sh
	@for name in $(BENCHMARKS); do echo "== $$name"; $(BIN)/python -m benchmarks.$$name || exit 1; done

trained: environment .venv-training/installed
	$(BIN)/python -c 'from benchmarks.data import unpacked as u; u("petct/autopet-cohort"); u("petct/autopet-projections")'
	$(BIN)/python -m training.atlas build/data/autopet-cohort
	printf 'first\nsecond\n' | xargs -P 2 -I @ .venv-training/bin/python -m training.network \
		build/data/autopet-projections @ build/@.pt
	.venv-training/bin/python -m training.export common/casekin/trained/network.onnx build/first.pt build/second.pt

segmenters: environment .venv-training/installed
	.venv-training/bin/pip install -q nnunetv2 TotalSegmentator
	$(BIN)/python -m benchmarks.segmenters

lock: environment
	$(BIN)/uv pip compile -q pyproject.toml --extra dev --universal --upgrade --python-version $$(cat .python-version) \
		--no-header --no-annotate -o requirements.lock

environment: .venv/installed

.venv/installed: pyproject.toml requirements.lock
	@command -v $(PYTHON) >/dev/null || { echo "Casekin needs $(PYTHON), or PYTHON set to its path."; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements.lock
	$(BIN)/pip install -q --no-deps -e .
	$(BIN)/python -m compileall -q common services
	@touch $@

node_modules/installed: package-lock.json
	npm ci --silent
	@touch $@

# Passwords for docker-compose.yml.
.env:
	@umask 077; $(PYTHON) -c 'from secrets import token_hex as t; print(f"POSTGRES_PASSWORD={t()}\nREDIS_PASSWORD={t()}")' > $@
	@printf 'SITE_NAME=localhost\nLISTEN_ON=127.0.0.1\nALLOWED_SENDERS=\n' >> $@

.venv-training/installed: training/requirements.txt
	$(PYTHON) -m venv .venv-training
	.venv-training/bin/pip install -q -r $<
	@touch $@

# A peer in the benchmarks. It needs an older Python and NumPy, and so an environment of its own.
.venv-radiomics/installed:
	$(OLD_PYTHON) -m venv .venv-radiomics
	.venv-radiomics/bin/pip install -q 'numpy<2' setuptools wheel versioneer
	.venv-radiomics/bin/pip install -q --no-build-isolation pyradiomics==3.0.1
	@touch $@
