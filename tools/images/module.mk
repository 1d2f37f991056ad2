PACKAGES += busybox-static kmod squashfs-tools

BUILTIN_IMAGES := $(BUILD)/images/busybox.tar $(BUILD)/images/kernel.tar

.PHONY: images
images: $(BUILTIN_IMAGES)

$(BUILD)/images/busybox.tar: tools/images/pack-busybox tools/images/oci.sh $(wildcard /bin/busybox)
	@echo "  OCI $@"
	@$< $@

$(BUILD)/images/kernel.tar: tools/images/pack-kernel tools/images/oci.sh $(BUILD)/kernel/vmlinux
	@echo "  OCI $@"
	@$< --elastic --kernel $(BUILD)/kernel/vmlinux --version "$$(cat $(BUILD)/kernel/release)" \
		--config $(BUILD)/kernel/config hedge/kernel:default $@
