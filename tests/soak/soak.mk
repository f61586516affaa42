SOAK_SECONDS ?= 600

.PHONY: soak
soak: all
	POSTERN=$(BUILD)/postern POSTERN_SOAK_SECONDS=$(SOAK_SECONDS) $(PYTHON) -m pytest -s tests/soak
