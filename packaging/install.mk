# `make install` and `make deb`. Included by the Makefile.

PREFIX ?= /usr/local
INSTALL_ROOT = $(DESTDIR)$(PREFIX)
VERSION = $(shell cut -s -d '"' -f 2 config/version.h)

.PHONY: install uninstall deb

install: packages
	@$(MAKE) all
	install -D $(BUILD)/beamd "$(INSTALL_ROOT)/bin/beamd"
	install -D -m 644 -t "$(INSTALL_ROOT)/share/beamd/pronounce" \
	    $(addprefix config/pronounce/,*.json *.onnx NOTICE)
	install -D -m 644 -t "$(INSTALL_ROOT)/share/doc/beamd" README.md CHANGELOG.md LICENSE
	install -D -m 644 -t "$(INSTALL_ROOT)/share/doc/beamd/docs" docs/*.*

uninstall:
	rm -rf "$(INSTALL_ROOT)/bin/beamd" "$(INSTALL_ROOT)/share/beamd" "$(INSTALL_ROOT)/share/doc/beamd"

# debhelper works in a folder of its own, on what `make install` puts there.
deb:
	@config/install-packages dh:debhelper
	@rm -rf $(BUILD)/deb $(BUILD)/beamd_*.deb
	@$(MAKE) install DESTDIR=$(BUILD)/deb/source/root PREFIX=/usr
	@cp -r packaging/debian $(BUILD)/deb/source
	@cat LICENSE config/pronounce/NOTICE >$(BUILD)/deb/source/debian/copyright
	@printf 'beamd (%s) unstable; urgency=medium\n\n  * See CHANGELOG.md.\n\n -- %s  %s\n' \
	    $(VERSION) "$$(sed -n 's/^Maintainer: //p' packaging/debian/control)" "$$(date -R)" \
	    >$(BUILD)/deb/source/debian/changelog
	cd $(BUILD)/deb/source && MAKEFLAGS= dpkg-buildpackage --build=binary --no-sign --no-check-builddeps
	@mv $(BUILD)/deb/beamd_*.deb $(BUILD)
	@ls $(BUILD)/beamd_*.deb
