PYTHON ?= python3
BIN := .venv/bin
BENCHMARKS ?= graph_search point_search pipeline corrections memory detection cohort whole_body adaptation shapes \
	template feedback intake limits restart load pages everything

.PHONY: demo test lint faults bench lock environment

demo: environment
	@exec $(BIN)/casekin demo

test: environment
	@sh tests/programs.sh
	$(BIN)/casekin compile
	$(BIN)/pytest -n 2 --dist loadfile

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

lock: environment
	$(BIN)/uv pip compile -q pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate -o requirements.lock

environment: .venv/installed

.venv/installed: pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Casekin needs Python 3.11 or later.")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements.lock
	$(BIN)/pip install -q --no-deps -e .
	@touch $@

node_modules/installed: package-lock.json
	@sh tests/programs.sh
	npm ci --silent
	@touch $@

# Passwords for docker-compose.yml.
.env:
	@umask 077; $(PYTHON) -c 'from secrets import token_hex as t; print(f"POSTGRES_PASSWORD={t()}\nREDIS_PASSWORD={t()}")' > $@
	@printf 'SITE_NAME=localhost\nLISTEN_ON=127.0.0.1\nALLOWED_SENDERS=\n' >> $@

# A peer in the benchmarks. It needs an older NumPy, and so an environment of its own.
.venv-radiomics/installed:
	$(PYTHON) -m venv .venv-radiomics
	.venv-radiomics/bin/pip install -q 'numpy<2' setuptools wheel versioneer
	.venv-radiomics/bin/pip install -q --no-build-isolation pyradiomics==3.0.1
	@touch $@
