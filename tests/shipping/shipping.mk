# Slow checks of how Postern is built and shipped. They are no part of .ci/run.

CONDA := $(CURDIR)/build/tools/libraries
OLD_LIBC := $(CURDIR)/build/tools/old-libc

.PHONY: test-package test-fresh test-toolchains test-clang test-new-libraries test-old-libc

test-package: deb
	@tests/install-packages package
	tests/shipping/check package $(DEB)
	tests/shipping/check clone make demo

test-fresh: test-cnitool
	@tests/install-packages package
	tests/shipping/check clone .ci/run

test-toolchains: test-clang test-new-libraries test-old-libc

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

# RHEL 9's gcc, glibc and kernel headers. The other libraries are this system's.
OLD_LIBC_LDFLAGS := -L$(OLD_LIBC)/x86_64-conda-linux-gnu/sysroot/usr/lib64 \
	-L/usr/lib/x86_64-linux-gnu -Wl,--allow-shlib-undefined,--enable-new-dtags
test-old-libc:
	@tests/install-conda old-libc gcc_impl_linux-64=11 sysroot_linux-64=2.34
	@$(MAKE) --no-print-directory BUILD=build/old-libc \
		CC=$(OLD_LIBC)/bin/x86_64-conda-linux-gnu-gcc \
		CPPFLAGS='-idirafter /usr/include -idirafter /usr/include/x86_64-linux-gnu' \
		LDFLAGS='$(OLD_LIBC_LDFLAGS)' POSTERN_RUNPATH=$(OLD_LIBC)/lib test
