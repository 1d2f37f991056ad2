PACKAGES += linux-source-6.12 bc bison flex libelf-dev libssl-dev patch xz-utils

$(addprefix $(BUILD)/kernel/,vmlinux release config) &: kernel-config/build-kernel kernel-config/zone.config \
		$(wildcard kernel-config/patches/*.patch)
	@$< $(BUILD)/kernel
