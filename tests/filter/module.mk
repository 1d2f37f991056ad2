TEST_PACKAGES += tcpdump

FILTER_TEST_INPUTS = $(BUILD)/stage/usr/sbin/zone-net $(BUILD)/stage/usr/libexec/hedge/zone-names \
	$(BUILD)/tests/network.schema
$(BUILD)/tests/network.schema: $(wildcard proto/*.proto)
	@mkdir -p $(@D)
	@protoc-c -Iproto --include_imports --descriptor_set_out=$@ proto/network.proto
