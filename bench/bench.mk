# `make bench` measures everything and rewrites the figures in docs/performance.md.
# `make bench BENCH='tunnel --subjects gateway,haproxy'` measures a part, and only prints.

BENCH_TOOLS := $(addprefix $(BUILD)/bench/tools/,delay floor load origin)
BENCH_PROGRAMS := $(BENCH_TOOLS) $(patsubst %.c,$(BUILD)/%,$(wildcard bench/*.c))

.PHONY: bench bench-programs

bench:
	@tests/install-packages build lab bench
	@$(MAKE) $(SUBMAKE_FLAGS) all bench-programs
	@POSTERN=$${POSTERN:-$(BUILD)/postern} PYTHONPATH=tests $(PYTHON) -m bench \
		--programs $(BUILD)/bench $(or $(BENCH),--write docs/performance.md)

bench-programs: $(BENCH_PROGRAMS)

$(BENCH_TOOLS): $(BUILD)/bench/tools/sockets.o
$(BUILD)/bench/tools/load: $(BUILD)/bench/tools/work.o
$(BENCH_PROGRAMS): %: %.o $(ARCHIVE)
	@$(CC) $(ALL_CFLAGS) $(ALL_LDFLAGS) -o $@ $(filter %.o,$^) $(ARCHIVE) $(LIBRARIES) -pthread

-include $(wildcard $(BUILD)/bench/*.d $(BUILD)/bench/tools/*.d)
