# `make install` and `make deb`. Included by the Makefile.

PREFIX ?= /usr/local
INSTALL_ROOT = $(DESTDIR)$(PREFIX)
VERSION = $(shell cut -s -d '"' -f 2 config/version.h)

# Each is written from `beamd --help`, by the script of its name in packaging/from_help.
MANUAL_PATH := share/man/man1/beamd.1
BASH_PATH := share/bash-completion/completions/beamd
ZSH_PATH ?= share/zsh/site-functions/_beamd

.PHONY: install uninstall deb from-help

from-help: $(addprefix $(BUILD)/from_help/,manual bash zsh)

$(BUILD)/from_help/%: packaging/from_help/read.awk packaging/from_help/%.awk $(BUILD)/beamd
	@mkdir -p $(@D)
	@$(BUILD)/beamd --help | awk -v version=$(VERSION) $(addprefix -f ,$(filter %.awk,$^)) >$@

install: packages
	@$(MAKE) all from-help
	install -D $(BUILD)/beamd "$(INSTALL_ROOT)/bin/beamd"
	install -D -m 644 $(BUILD)/from_help/manual "$(INSTALL_ROOT)/$(MANUAL_PATH)"
	install -D -m 644 $(BUILD)/from_help/bash "$(INSTALL_ROOT)/$(BASH_PATH)"
	install -D -m 644 $(BUILD)/from_help/zsh "$(INSTALL_ROOT)/$(ZSH_PATH)"
	install -D -m 644 -t "$(INSTALL_ROOT)/share/beamd/pronounce" \
	    $(addprefix config/pronounce/,*.json *.onnx NOTICE)
	install -D -m 644 -t "$(INSTALL_ROOT)/share/doc/beamd" README.md CHANGELOG.md LICENSE
	install -D -m 644 -t "$(INSTALL_ROOT)/share/doc/beamd/docs" docs/*.*

uninstall:
	rm -rf $(foreach path,bin/beamd share/beamd share/doc/beamd \
	    $(MANUAL_PATH) $(BASH_PATH) $(ZSH_PATH),"$(INSTALL_ROOT)/$(path)")

# debhelper works in a folder of its own, on what `make install` puts there.
deb:
	@config/install-packages dh:debhelper
	@rm -rf $(BUILD)/deb $(BUILD)/beamd_*.deb
	@$(MAKE) install DESTDIR=$(BUILD)/deb/source/root PREFIX=/usr \
	    ZSH_PATH=share/zsh/vendor-completions/_beamd
	@cp -r packaging/debian $(BUILD)/deb/source
	@cat LICENSE config/pronounce/NOTICE >$(BUILD)/deb/source/debian/copyright
	@printf 'beamd (%s) unstable; urgency=medium\n\n  * See CHANGELOG.md.\n\n -- %s  %s\n' \
	    $(VERSION) "$$(sed -n 's/^Maintainer: //p' packaging/debian/control)" "$$(date -R)" \
	    >$(BUILD)/deb/source/debian/changelog
	cd $(BUILD)/deb/source && MAKEFLAGS= dpkg-buildpackage --build=binary --no-sign --no-check-builddeps
	@mv $(BUILD)/deb/beamd_*.deb $(BUILD)
	@ls $(BUILD)/beamd_*.deb
