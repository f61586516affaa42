# libFuzzer targets: tests/fuzz/fuzz_NAME.c starts from tests/fuzz/seeds/NAME/, and from the words
# in tests/fuzz/NAME.dict if there is one. What a run learns, and any input that fails, is kept in
# build/fuzz/; give that input to build/fuzz/tests/fuzz/fuzz_NAME to see the failure again.
#
#   make fuzz [FUZZ_SECONDS=300] [FUZZ_NAMES="dns hello"]    each target for that long
#   make fuzz-brief                                           a fixed seed and count, for CI

FUZZ_CC ?= clang
FUZZ_SECONDS ?= 300
FUZZ_RUNS ?= 3000
FUZZ_NAMES ?= $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))

FUZZ_PROGRAMS := $(FUZZ_NAMES:%=$(BUILD)/tests/fuzz/fuzz_%)
FUZZ_HELPERS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/unit/properties_*.c))
FUZZ_MAKE = $(MAKE) $(SUBMAKE_FLAGS) -k SANITIZE=1 BUILD=build/fuzz CC=$(FUZZ_CC)
FUZZ_CFLAGS := -gline-tables-only -fsanitize=fuzzer-no-link -Wno-unknown-warning-option

.PHONY: fuzz fuzz-brief $(FUZZ_NAMES:%=fuzz/%)

# -max_len is past the largest limit of the wire parsers, 64 KiB.
fuzz:
	+@$(FUZZ_MAKE) CFLAGS='-O1 $(FUZZ_CFLAGS)' $(FUZZ_NAMES:%=fuzz/%) \
		FUZZ_FLAGS='-max_total_time=$(FUZZ_SECONDS) -max_len=70000'

# Compiling is most of this one's time, so it does not optimise, and has a folder of its own.
fuzz-brief:
	+@rm -rf build/fuzz-brief/corpus
	+@$(FUZZ_MAKE) BUILD=build/fuzz-brief CFLAGS='-O0 $(FUZZ_CFLAGS)' $(FUZZ_NAMES:%=fuzz/%) \
		FUZZ_FLAGS='-seed=1 -runs=$(FUZZ_RUNS) -max_total_time=5'

$(FUZZ_PROGRAMS): %: %.o $(FUZZ_HELPERS) $(ARCHIVE)
	@$(CC) $(ALL_CFLAGS) -fsanitize=fuzzer $(ALL_LDFLAGS) -o $@ $^ $(LIBRARIES)

$(FUZZ_NAMES:%=fuzz/%): fuzz/%: $(BUILD)/tests/fuzz/fuzz_%
	@mkdir -p $(BUILD)/corpus/$*
	@$< $(FUZZ_FLAGS) -timeout=20 -artifact_prefix=$(BUILD)/$*- \
		$(addprefix -dict=,$(wildcard tests/fuzz/$*.dict)) \
		$(BUILD)/corpus/$* $(wildcard tests/fuzz/seeds/$*) > $(BUILD)/$*.log 2>&1 \
		|| { tail -n 60 $(BUILD)/$*.log; exit 1; }
	@echo "  FUZZ $*: $$(grep '^Done' $(BUILD)/$*.log)"

-include $(wildcard $(BUILD)/tests/fuzz/*.d)
