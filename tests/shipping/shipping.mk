# Slow checks of how Postern is built and shipped. They are no part of .ci/run.

CONDA := $(CURDIR)/build/tools/libraries

.PHONY: test-package test-fresh test-toolchains test-clang test-new-libraries

test-package: deb
	@tests/install-packages package
	tests/shipping/check package $(DEB)
	tests/shipping/check clone make demo

test-fresh: test-cnitool
	@tests/install-packages package
	tests/shipping/check clone .ci/run

test-toolchains: test-clang test-new-libraries

test-clang:
	@tests/install-packages lint
	@$(MAKE) --no-print-directory BUILD=build/clang CC=clang test

# The lab's unprivileged user must be able to read the checkout, or it gets the system's libraries.
test-new-libraries:
	@tests/install-conda libraries openssl c-ares libnghttp2
	@grep Version: $(patsubst %,$(CONDA)/lib/pkgconfig/%.pc,libssl libcares libnghttp2)
	@PKG_CONFIG_PATH=$(CONDA)/lib/pkgconfig $(MAKE) --no-print-directory \
		BUILD=build/new-libraries CPPFLAGS='-isystem $(CONDA)/include' \
		LDFLAGS=-Wl,-rpath,$(CONDA)/lib POSTERN_RUNPATH=$(CONDA)/lib test
