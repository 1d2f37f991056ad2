PACKAGES += bison dpkg-dev flex patch python3 xz-utils

$(BUILD)/hypervisor/xen: hypervisor/build-xen hypervisor/xen.config $(wildcard hypervisor/patches/*.patch)
	@hypervisor/build-xen $(@D)

$(BUILD)/hypervisor/debug/xen: hypervisor/build-xen hypervisor/xen.config $(wildcard hypervisor/patches/*.patch)
	@hypervisor/build-xen $(@D) debug
