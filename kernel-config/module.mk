PACKAGES += linux-source-6.12 bc bison flex libelf-dev libssl-dev patch xz-utils

KERNEL_INPUTS := kernel-config/build-kernel kernel-config/zone.config $(wildcard kernel-config/patches/*.patch)

$(addprefix $(BUILD)/kernel/,vmlinux release config) &: $(KERNEL_INPUTS)
	@$< $(BUILD)/kernel

$(addprefix $(BUILD)/kernel/drivers/,vmlinux release config) &: $(KERNEL_INPUTS) kernel-config/drivers.config
	@$< $(BUILD)/kernel/drivers drivers
