$(BUILD)/tests/unit/test_certs_memory: TEST_LDFLAGS := -Wl,--wrap=malloc,--wrap=realloc
