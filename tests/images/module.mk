TEST_PACKAGES += apache2-utils buildah bzip2 cpio docker-registry lz4 mmdebstrap openssl python3-pytest umoci zstd

IMAGE_TEST_INPUTS := $(BUILD)/tests/store-rig $(BUILD)/images/busybox.tar $(BUILD)/images/kernel.tar

$(BUILD)/tests/store-rig: $(patsubst %.c,$(BUILD)/sanitized/%.o,tests/images/store-rig.c \
		 $(wildcard daemon/image/*.c)) $(BUILD)/sanitized/libhedge.a
	@mkdir -p $(@D)
	@$(CC) $(SANITIZERS) -o $@ $^ -lgrpc -lgpr -ljansson -lprotobuf-c -lsqlite3 -lsystemd -lyaml
