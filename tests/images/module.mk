TEST_PACKAGES += apache2-utils buildah bzip2 cpio docker-registry lz4 mmdebstrap openssl python3-pytest umoci zstd

IMAGE_RIGS := $(BUILD)/tests/store-rig $(BUILD)/tests/cri-rig
IMAGE_TEST_INPUTS := $(IMAGE_RIGS) $(BUILD)/images/busybox.tar $(BUILD)/images/kernel.tar $(BUILD)/cluster/cri.schema

$(BUILD)/tests/store-rig: $(patsubst %.c,$(BUILD)/sanitized/%.o,$(wildcard daemon/image/*.c))
$(BUILD)/tests/cri-rig: $(patsubst %.c,$(BUILD)/sanitized/%.o,$(wildcard cri/image/*.c) daemon/image/reference.c)

$(IMAGE_RIGS): $(BUILD)/tests/%: $(BUILD)/sanitized/tests/images/%.o $(BUILD)/sanitized/libhedge.a
	@mkdir -p $(@D)
	@$(CC) $(SANITIZERS) -o $@ $(filter %.o,$^) $(filter %.a,$^) \
		-lnghttp2 -ljansson -lprotobuf-c -lresolv -lsqlite3 -lsystemd -lyaml
