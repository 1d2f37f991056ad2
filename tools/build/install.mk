# The kit: zonectl with all that it needs to boot a node, laid out as in $(BUILD).
PREFIX ?= /usr/local
KIT_FILES = hypervisor/xen node/vmlinux node/base.cpio node/agent.cpio node/image-id node/root.ext4 stage
DIST := hedge-$(VERSION)-amd64

.PHONY: install uninstall dist deb

# $(call lay_out_kit,DIRECTORY). The builder's umask must not decide who can use it.
define lay_out_kit
rm -rf $1 && install -D $(STAGE)/usr/bin/zonectl $1/bin/zonectl && install -m 644 LICENSE $1 && \
	kit=$$(realpath $1) && (cd $(BUILD) && cp -R --parents $(KIT_FILES) $$(find node -name qemu) "$$kit") && \
	chmod -R u=rwX,go=rX $1
endef

## Install zonectl and its node under PREFIX (/usr/local), within DESTDIR
install: all
	@$(call lay_out_kit,"$(DESTDIR)$(PREFIX)/lib/hedge")
	@umask 022 && mkdir -p "$(DESTDIR)$(PREFIX)/bin"
	@ln -sfT ../lib/hedge/bin/zonectl "$(DESTDIR)$(PREFIX)/bin/zonectl"
	@echo "Installed $(DESTDIR)$(PREFIX)/bin/zonectl"

## Remove that again; the nodes stay
uninstall:
	rm -rf "$(DESTDIR)$(PREFIX)/lib/hedge" "$(DESTDIR)$(PREFIX)/bin/zonectl"

## Pack the same into build/dist, for a machine that has only QEMU
dist: all
	@$(call lay_out_kit,$(BUILD)/dist/$(DIST))
	@cd $(BUILD)/dist && tar -cSzf $(DIST).tar.gz --owner=0 --group=0 $(DIST) && rm -r $(DIST) && \
		sha256sum $(DIST).tar.gz >SHA256SUMS
	@echo "Packed $(BUILD)/dist/$(DIST).tar.gz"

## Build Debian packages into build/deb
deb: dist
	@tools/build/install-packages debhelper fakeroot scdoc
	@rm -rf $(BUILD)/deb && mkdir -p $(BUILD)/deb/source && cp -R debian $(BUILD)/deb/source
	@cp -R --parents README.md docs hypervisor orchestrator/units/confinement.conf \
		tools/zonectl/completion.bash $(BUILD)/deb/source
	@ln -s $(abspath $(BUILD)) $(BUILD)/deb/source/build
	@cd $(BUILD)/deb/source && umask 022 && MAKEFLAGS= dpkg-buildpackage -b -d -nc -us -uc >../build.log 2>&1 || \
		{ tail -n 30 ../build.log; exit 1; }
	@rm -r $(BUILD)/deb/source && ls $(BUILD)/deb/*.deb
