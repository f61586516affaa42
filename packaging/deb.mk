# `make deb` packs what `make install` installs.

DEB = $(BUILD)/postern_$(VERSION)_$(shell dpkg --print-architecture).deb
DEB_WORK := $(BUILD)/deb

.PHONY: deb

deb:
	@tests/install-packages build deb
	@rm -rf $(DEB_WORK)
	@$(MAKE) $(SUBMAKE_FLAGS) install DESTDIR=$(DEB_WORK)/debian/postern PREFIX=/usr \
		UNITDIR=/lib/systemd/system ZSHDIR=/usr/share/zsh/vendor-completions
	@packaging/debian/pack $(DEB_WORK) $(VERSION) $(DEB)
