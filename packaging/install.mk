# `make install` and `make uninstall`. docs/install.md lists what goes where.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
CNIDIR ?= $(PREFIX)/libexec/cni
UNITDIR ?= $(PREFIX)/lib/systemd/system
ZSHDIR ?= $(DATADIR)/zsh/site-functions
# logrotate looks nowhere but in /etc.
SYSCONFDIR ?= $(if $(filter /usr /usr/local,$(PREFIX)),,$(PREFIX))/etc

MANDIR := $(DATADIR)/man/man1
DOCDIR := $(DATADIR)/doc/postern

LINKED_FROM_DOCS := LICENSE packaging/alerts.yaml \
	packaging/example-policy.yaml packaging/github-app-token packaging/kubernetes/*

# SOURCE:TARGET. In a source that ends in .in, the folders above are filled in.
INSTALLED_PROGRAMS := \
	$(foreach name,postern $(COMPANIONS),$(BUILD)/$(name):$(BINDIR)/$(name)) \
	$(foreach name,ask-desktop ask-webhook,packaging/$(name):$(DATADIR)/postern/$(name)) \
	$(BUILD)/postern-cni:$(CNIDIR)/postern-cni
INSTALLED_DATA := \
	packaging/completions/postern.bash:$(DATADIR)/bash-completion/completions/postern \
	packaging/completions/postern.fish:$(DATADIR)/fish/vendor_completions.d/postern.fish \
	packaging/completions/postern.zsh:$(ZSHDIR)/_postern \
	packaging/postern.service.in:$(UNITDIR)/postern.service \
	packaging/apparmor.in:$(DATADIR)/postern/apparmor/postern \
	$(foreach name,policy.schema.json example-policy.yaml alerts.yaml,\
		packaging/$(name):$(DATADIR)/postern/$(name)) \
	$(foreach file,$(wildcard *.md docs/* $(LINKED_FROM_DOCS)),$(file):$(DOCDIR)/$(file))
# The operator may edit these, so they are never replaced, and removed only if unchanged.
INSTALLED_SETTINGS := \
	packaging/base-policy.yaml:$(SYSCONFDIR)/postern/policy.yaml \
	packaging/logrotate.conf:$(SYSCONFDIR)/logrotate.d/postern

# $(call each_file,LIST,COMMAND) runs COMMAND with $$from and $$to set.
each_file = set -e; for pair in $(1); do from=$${pair%%:*} to="$(DESTDIR)$${pair\#*:}"; $(2); done

.PHONY: install uninstall

install: all
	@$(call each_file,$(INSTALLED_PROGRAMS),install -D -m 755 $$from "$$to")
	@$(call each_file,$(INSTALLED_DATA),install -D -m 644 $$from "$$to"; case $$from in (*.in) \
		sed -i 's|@BINDIR@|$(BINDIR)|; s|@SYSCONFDIR@|$(SYSCONFDIR)|' "$$to";; esac)
	@$(call each_file,$(INSTALLED_SETTINGS),[ -e "$$to" ] || install -D -m 644 $$from "$$to")
	@set -e; umask 022; mkdir -p "$(DESTDIR)$(MANDIR)"; pages=$$($(BUILD)/postern manual); \
		for page in $$pages; do $(BUILD)/postern manual $$page >"$(DESTDIR)$(MANDIR)/$$page.1"; done
	@echo "Installed in $(DESTDIR)$(PREFIX). Nothing was started."

uninstall:
	@$(call each_file,$(INSTALLED_PROGRAMS) $(INSTALLED_DATA),rm -f "$$to")
	@$(call each_file,$(INSTALLED_SETTINGS),if cmp -s $$from "$$to"; then rm "$$to"; \
		elif [ -e "$$to" ]; then echo "Kept $$to: it was changed."; fi)
	@rm -f "$(DESTDIR)$(MANDIR)"/postern.1 "$(DESTDIR)$(MANDIR)"/postern-*.1
	@for folder in $(DOCDIR) $(DATADIR)/postern $(SYSCONFDIR)/postern; do \
		[ ! -d "$(DESTDIR)$$folder" ] || find "$(DESTDIR)$$folder" -type d -empty -delete; done
