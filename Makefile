# The first of these that is new enough. Choose another with `make PYTHON=...`.
PYTHON ?= $(shell for python in python3 python3.15 python3.14 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)

# Runs what follows with an environment's programs and a Redis server on PATH. $(2) is for provide_server.py.
in_env = PATH="$$PWD/$(1)/bin:$$($(1)/bin/python ops/provide_server.py $(2))"
pip_install = -m pip install --quiet --disable-pip-version-check

.PHONY: demo docs test before-tests lint bytecode test-servers test-lowest simulate chaos soak bench server

demo: .venv/.installed
	@$(call in_env,.venv) .venv/bin/wakeline demo

# Writes the generated pages of docs/reference.
docs: .venv/.installed-dev
	.venv/bin/python -m ops.docs

# Tests drive the real clients of AG-UI and the AI SDK, MCP's filesystem server and an example's Node service.
# With no npm they are skipped, or fail in CI.
AG_UI = tests/wakeline/gateway/agui
AI_SDK = tests/wakeline/gateway/ai_sdk
MCP = tests/workers/tools/mcp
BATCH = examples/batch

NODE_MODULES = $(if $(shell command -v npm),$(addsuffix /node_modules/.installed,$(AG_UI) $(AI_SDK) $(MCP) $(BATCH)))

test: before-tests
	$(call in_env,.venv,--all) .venv/bin/python -m pytest -n 3

# With `make --jobs`, these run side by side.
before-tests: lint bytecode test-servers $(NODE_MODULES)

lint: .venv/.installed-dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy --strict
	.venv/bin/lint-imports

# With PYTHONDONTWRITEBYTECODE set, each process that a test starts would compile the source again.
# Some packages hold files that are not meant to compile.
bytecode: .venv/.installed-dev
	@.venv/bin/python -m compileall -qq -x /tests/ .venv/lib || true
	@.venv/bin/python -m compileall -q wakeline kernel projections workers ops tests/support

# Without one of them its tests are skipped. In CI they would fail, so this does.
test-servers: .venv/.installed-dev
	@.venv/bin/python ops/provide_server.py --all >/dev/null || [ -z "$$CI" ]

# The tests on the lowest versions that pyproject.toml allows. The test tools themselves are the newest that fit.
test-lowest: .venv/.installed-dev
	.venv/bin/python $(pip_install) uv
	.venv/bin/uv venv --quiet --clear .venv-lowest
	.venv/bin/uv pip compile --quiet --extra all --resolution lowest-direct pyproject.toml >.venv-lowest/lowest.txt
	.venv/bin/uv pip install --quiet --python .venv-lowest --constraints .venv-lowest/lowest.txt --editable '.[dev]'
	$(call in_env,.venv-lowest,--all) .venv-lowest/bin/python -m pytest -n 3

# `make simulate SEEDS=10000` looks for faults; `make simulate SEED=7` prints one seed's trace.
SEEDS ?= 2000
simulate: .venv/.installed-dev
	@$(call in_env,.venv) .venv/bin/python -m tests.simulation $(if $(SEED),--seed $(SEED),--seeds $(SEEDS))

# `make chaos ON="single sentinel cluster"` also fails masters over. `neighbour` is the hostile tenant.
ON ?= single neighbour
chaos: .venv/.installed-dev
	@$(call in_env,.venv) .venv/bin/python -m ops.chaos --on $(ON)

soak: .venv/.installed-dev
	@$(call in_env,.venv) .venv/bin/python -m ops.soak

# `make bench PARTS=parked FLAGS="--runs 500"` runs one part. But for the first, each is a module of ops/benchmarks.
PARTS ?= workload conversations workflows capacity notices long_runs long_sessions streams latency many_sessions start_up speculation parked timers viewers moving archive runs replay fairness limits
bench: .venv-bench/.installed
	@for module in $(patsubst %.workload,%,$(PARTS:%=ops.benchmarks.%)); do \
		$(call in_env,.venv-bench) .venv-bench/bin/python -m $$module $(FLAGS) && echo || exit; done

# Fails if Redis 7.0, Redis 8, Valkey, SeaweedFS, nginx, docker-compose or helm can be neither found nor installed.
server: .venv/.installed
	@.venv/bin/python ops/provide_server.py --all >/dev/null

.venv/bin/pip .venv-bench/bin/pip:
	$(or $(PYTHON),$(error Wakeline needs Python 3.11 or newer. Name one with `make PYTHON=...`)) -m venv $(@:/bin/pip=)

.venv/.installed: pyproject.toml | .venv/bin/pip
	.venv/bin/python $(pip_install) --editable .
	@touch $@

# uv takes a fraction of pip's time, but knows nothing of a mirror in pip's settings.
.venv/.installed-dev: pyproject.toml | .venv/bin/pip
	.venv/bin/python $(pip_install) uv
	.venv/bin/uv pip install --quiet --python .venv --editable '.[dev]' \
		|| .venv/bin/python $(pip_install) --editable '.[dev]'
	@touch $@ .venv/.installed

%/node_modules/.installed: %/package.json %/package-lock.json
	cd $* && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error
	@touch $@

$(BATCH)/node_modules/.installed: $(BATCH)/package.json
	cd $(BATCH) && npm install --no-package-lock --ignore-scripts --no-audit --no-fund --loglevel=error
	@touch $@

.venv-bench/.installed: pyproject.toml ops/benchmarks/requirements.txt | .venv-bench/bin/pip
	.venv-bench/bin/python $(pip_install) --editable '.[archive,gateway]' --requirement ops/benchmarks/requirements.txt
	@touch $@
