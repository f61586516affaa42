# `make` builds the programs in $(BUILD) and installs nothing. Other targets live in the *.mk file of
# the folder they belong to. SANITIZE=1 builds with ASan and UBSan, into a folder of its own.

VERSION := 0.1.0
FOLDERS := base rules certs audit wire ipc netns-setup monitor proxy supervisor cli
PACKAGES := libssl libcrypto libcares libnftnl libmnl libnghttp2 yaml-0.1 jansson libpsl \
	libidn2 libseccomp libzstd nettle
PKG_CONFIG ?= pkg-config

ifdef SANITIZE
BUILD ?= build/sanitize
CFLAGS ?= -O1 -g
VARIANT := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
else
BUILD ?= build
CFLAGS ?= -O2 -g
# Level 3 needs gcc 12. With an older one, glibc warns of it.
FORTIFY := $(shell echo '__has_builtin(__builtin_dynamic_object_size)' | $(CC) -E -P - 2>/dev/null)
VARIANT := -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=$(if $(filter 1,$(FORTIFY)),3,2)
endif

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wvla -Wundef -Wstrict-prototypes \
	-Wmissing-prototypes -Wimplicit-fallthrough -Wpointer-arith -Wno-format-truncation \
	-Wno-unknown-warning-option -Werror
# libev's macros treat one kind of watcher as another.
HARDENING := -fno-strict-aliasing -fPIC -fvisibility=hidden -fstack-protector-strong \
	-fstack-clash-protection
ALL_CPPFLAGS := -I. -I$(BUILD)/generated -D_GNU_SOURCE -DPOSTERN_VERSION='"$(VERSION)"' \
	$(shell $(PKG_CONFIG) --cflags $(PACKAGES) 2>/dev/null) $(CPPFLAGS)
ALL_CFLAGS = -std=c11 $(WARNINGS) $(HARDENING) $(VARIANT) $(CFLAGS)
LINK_FLAGS = -Wl,-z,relro,-z,now,-z,noexecstack,--as-needed $(LDFLAGS)
ALL_LDFLAGS = -pie $(LINK_FLAGS)
LIBRARIES = $(shell $(PKG_CONFIG) --libs $(PACKAGES)) -lev -lz -lm -pthread

SOURCES := $(sort $(wildcard $(FOLDERS:%=%/*.c) $(FOLDERS:%=%/*/*.c)))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)
ARCHIVE := $(BUILD)/libpostern.a
# What `postern` looks for in its own folder.
COMPANIONS := postern-monitor postern-proxy postern-certs.so

.PHONY: all clean
.DELETE_ON_ERROR:
all: $(BUILD)/postern

# Each takes from the archive, and from the libraries, only what it uses.
$(BUILD)/postern: $(BUILD)/cli/main.o | $(COMPANIONS:%=$(BUILD)/%)
$(BUILD)/postern-monitor: $(BUILD)/monitor/main.o
$(BUILD)/postern-proxy: $(BUILD)/proxy/main.o
$(BUILD)/postern $(BUILD)/postern-monitor $(BUILD)/postern-proxy: $(ARCHIVE)
	@echo "  LINK $@"
	@$(CC) $(ALL_CFLAGS) $(ALL_LDFLAGS) -o $@ $(filter %.o,$^) $(ARCHIVE) $(LIBRARIES)

$(BUILD)/postern-certs.so: $(BUILD)/certs/module.o $(ARCHIVE)
	@echo "  LINK $@"
	@$(CC) $(ALL_CFLAGS) -shared $(LINK_FLAGS) -o $@ $^ $(LIBRARIES)

$(ARCHIVE): $(filter-out %/main.o,$(OBJECTS))
	@rm -f $@
	@$(AR) qcs $@ $^

$(BUILD)/%.o: %.c Makefile
	@mkdir -p $(@D)
	@echo "  CC $<"
	@$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

clean:
	rm -rf build

include $(wildcard */*.mk tests/*/*.mk)
-include $(OBJECTS:.o=.d)
