# Slow checks of how Postern is built and shipped. Only the brief one is part of .ci/run.

OLD_LIBC := $(CURDIR)/build/tools/old-libc

.PHONY: test-package test-fresh test-toolchains test-clang test-new-libraries test-old-libc
.PHONY: test-new-libraries-brief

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

test-new-libraries:
	+@tests/shipping/with-new-libraries $(MAKE) --no-print-directory BUILD=build/new-libraries test

# The tests that depend most on c-ares and nghttp2, for .ci/run.
BRIEF_TESTS := $(patsubst %,tests/e2e/test_%.py,faults_dns host_resolvers name_lookups \
	inspected_connections inspected_requests inspected_streams inspection_is_invisible)
test-new-libraries-brief:
	+@tests/shipping/with-new-libraries $(MAKE) $(SUBMAKE_FLAGS) BUILD=build/new-libraries-brief \
		CFLAGS=-Og e2e E2E_TESTS='$(BRIEF_TESTS)' \
		PYTEST_FLAGS='$(PYTEST_FLAGS) -k "not (root or Spelling or memory_stays)"'

# RHEL 9's gcc, glibc and kernel headers. The other libraries are this system's.
OLD_LIBC_LDFLAGS := -L$(OLD_LIBC)/x86_64-conda-linux-gnu/sysroot/usr/lib64 \
	-L/usr/lib/x86_64-linux-gnu -Wl,--allow-shlib-undefined,--enable-new-dtags
test-old-libc:
	@tests/install-conda old-libc gcc_impl_linux-64=11 sysroot_linux-64=2.34
	@$(MAKE) --no-print-directory BUILD=build/old-libc \
		CC=$(OLD_LIBC)/bin/x86_64-conda-linux-gnu-gcc \
		CPPFLAGS='-idirafter /usr/include -idirafter /usr/include/x86_64-linux-gnu' \
		LDFLAGS='$(OLD_LIBC_LDFLAGS)' POSTERN_RUNPATH=$(OLD_LIBC)/lib test
