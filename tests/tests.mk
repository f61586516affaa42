# The test suites and the linters. Only `test`, `demo` and `test-packages` install anything.

PYTHON ?= /usr/bin/python3
JOBS ?= $(shell nproc)
PYTEST_FLAGS ?= -n $(JOBS)
SUBMAKE_FLAGS = --no-print-directory $(if $(findstring -j,$(MAKEFLAGS)),,-j$(JOBS))

UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
UNIT_HELPERS := $(patsubst %.c,$(BUILD)/%.o,\
	$(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c)))

.PHONY: test test-packages unit e2e e2e-programs demo
.PHONY: lint lint-dependencies lint-format lint-tidy lint-python

# A second make does the building, so that pkg-config is asked after the packages have arrived.
test: test-packages
	@$(MAKE) $(SUBMAKE_FLAGS) e2e-programs $(UNIT_TESTS)
	@$(MAKE) --no-print-directory unit
	@$(MAKE) --no-print-directory e2e

test-packages:
	@tests/install-packages build lab tests
	@tests/install-npm mcp-sdk @modelcontextprotocol/sdk@1.32.3 zod@4.6.7
	@tests/install-npm model-sdks @anthropic-ai/sdk@1.25.0 openai@6.49.0

demo:
	@tests/install-packages build lab
	@$(MAKE) $(SUBMAKE_FLAGS) all
	@POSTERN=$(BUILD)/postern PYTHONPATH=tests $(PYTHON) -m lab.demo

$(UNIT_TESTS): %: %.o $(UNIT_HELPERS) $(ARCHIVE)
	@$(CC) $(ALL_CFLAGS) $(ALL_LDFLAGS) $(TEST_LDFLAGS) -o $@ $^ $(LIBRARIES) -lcmocka

unit: $(UNIT_TESTS)
	@failed=; for program in $^; do $$program || failed="$$failed $$program"; done; \
	if [ -n "$$failed" ]; then echo "failed:$$failed" >&2; exit 1; fi

# The real proxy, made to obey the sandbox.
HOSTILE_PROXY := $(BUILD)/tests/lab/hostile_proxy
$(HOSTILE_PROXY): %: %.o $(BUILD)/proxy/main.o $(ARCHIVE)
	@$(CC) $(ALL_CFLAGS) $(ALL_LDFLAGS) -Wl,--wrap=flow_new -o $@ $^ $(LIBRARIES)

e2e-programs: all $(HOSTILE_PROXY)

e2e: e2e-programs
	POSTERN=$(BUILD)/postern $(PYTHON) -m pytest $(PYTEST_FLAGS) $(E2E_TESTS)

find_files = $(shell find * -path build -prune -o -name '$(1)' -print)
TIDY_TARGETS := $(addprefix tidy/,$(call find_files,*.c))

lint:
	@$(MAKE) $(SUBMAKE_FLAGS) -k lint-dependencies lint-format lint-python lint-tidy

lint-dependencies:
	@tests/check-dependencies

lint-format:
	@clang-format --dry-run -Werror $(call find_files,*.[ch])

# `make tidy/base/text.c` checks one file. The product is built first, for its generated headers.
# TIDY_NODES is how far the static analyser explores each function; this is its own default.
TIDY_NODES ?= 225000
lint-tidy: $(TIDY_TARGETS)
.PHONY: $(TIDY_TARGETS)
$(TIDY_TARGETS): tidy/%.c: $(OBJECTS)
	@echo "  TIDY $*.c"
	@clang-tidy --quiet $*.c -- $(ALL_CPPFLAGS) -std=c11 -fno-caret-diagnostics \
		-Xclang -analyzer-config -Xclang max-nodes=$(TIDY_NODES)

TYPED_PYTHON = $(filter-out tests/%,$(call find_files,*.py))
lint-python:
	@$(PYTHON) -m flake8
	@$(if $(TYPED_PYTHON),$(PYTHON) -m mypy $(TYPED_PYTHON))

-include $(UNIT_TESTS:=.d) $(UNIT_HELPERS:.o=.d) $(HOSTILE_PROXY).d
