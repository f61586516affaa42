# The slow recipes of docs/runtimes.md. They need root and an x86-64 machine.

UNPACKED := build/runtimes
UNPACKED_PACKAGES := containerd docker.io linux-image-cloud-amd64 podman

.PHONY: test-runtimes
test-runtimes: test-packages
	@tests/runtimes/install-packages runtimes
	@$(MAKE) $(SUBMAKE_FLAGS) all $(UNPACKED)
	POSTERN=$(BUILD)/postern $(PYTHON) -m pytest tests/runtimes $(RUNTIMES_FLAGS)

$(UNPACKED): tests/runtimes/runtimes.mk
	tests/runtimes/unpack $@ $(UNPACKED_PACKAGES)
