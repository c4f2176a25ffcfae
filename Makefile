PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
PIP := -m pip install --quiet --disable-pip-version-check

.PHONY: test test-slow mutate demo lint format bench interop fuzz wheels windows

test: $(VENV)/for-development
	"$(BIN)/pytest" -n auto -m "not slow" --cov --cov-fail-under=100

test-slow: $(VENV)/for-development
	"$(BIN)/pytest" -n auto -m slow

# ONLY is part of a dotted name, such as `installer` or `bundle.tar.header`. TESTS names other test files to use.
mutate: $(VENV)/for-development
	"$(BIN)/python" -m tests.mutation --only "$(ONLY)" $(TESTS)

demo: $(VENV)/for-use
	PATH="$(BIN):$$PATH" sh examples/demo.sh

lint: $(VENV)/for-development
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

format: $(VENV)/for-development
	"$(BIN)/ruff" format .
	"$(BIN)/ruff" check --fix .

# Times the command as a user has it: installed from a wheel, in an environment of its own.
bench: $(VENV)/for-development
	$(PYTHON) -m venv .bench/venv
	.bench/venv/bin/python $(PIP) .
	npm install --silent --no-package-lock --prefix .bench @anthropic-ai/mcpb
	npm install --silent --no-package-lock --prefix .bench/peers skills@1.7.4 node@22.23.3
	$(PYTHON) -m venv .bench/peers/venv
	.bench/peers/venv/bin/python $(PIP) apm-cli==0.35.0
	PATH="$(CURDIR)/.bench/venv/bin:$(CURDIR)/.bench/node_modules/.bin:$$PATH" "$(BIN)/python" -m benchmarks $(PARTS)

# PROJECTS names some of the projects to run, such as `codex shared`.
interop: $(VENV)/for-use .interop/tools/installed
	PATH="$(BIN):$$PATH" "$(BIN)/python" -m tests.interop $(PROJECTS)

.interop/tools/installed: tests/interop/package.json
	mkdir -p $(@D)
	cp $< $(@D)
	npm install --silent --no-package-lock --prefix $(@D)
	touch $@

# EXTRAS names extras to check as well, such as `keyless aws`.
wheels: $(VENV)/for-use
	"$(BIN)/python" -m tests.portability.wheels $(EXTRAS)

# TESTS replaces the list in tests/portability/windows-tests.txt.
windows: $(VENV)/for-development
	"$(BIN)/python" -m tests.portability.windows $(TESTS)

FUZZ_SECONDS ?= 60
fuzz: $(VENV)/for-development
	"$(BIN)/python" $(PIP) atheris
	for target in $$("$(BIN)/python" -m tests.fuzz); do "$(BIN)/python" -m tests.fuzz $$target $(FUZZ_SECONDS) || exit 1; done

$(VENV)/for-use: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	"$(BIN)/python" $(PIP) --editable .
	touch $@

$(VENV)/for-development: $(VENV)/for-use
	"$(BIN)/python" $(PIP) --editable ".[dev]"
	touch $@
