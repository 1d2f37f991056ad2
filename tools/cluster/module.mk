CLUSTER_PACKAGES := ca-certificates curl openssl python3 python3-grpcio python3-protobuf
TEST_PACKAGES += $(CLUSTER_PACKAGES)

CLUSTER_INPUTS := $(BUILD)/cluster/pause.tar $(BUILD)/cluster/cri.schema

$(BUILD)/cluster/pause: $(BUILD)/obj/tools/cluster/pause.o
	@mkdir -p $(@D)
	@$(CC) -s -static-pie $(LD_HARDENING) -o $@ $<

$(BUILD)/cluster/pause.tar: tools/cluster/pack-pause $(BUILD)/cluster/pause tools/images/oci.sh
	@echo "  OCI $@"
	@$< $(BUILD)/cluster/pause $@

$(BUILD)/cluster/cri.schema: proto/cri.proto
	@mkdir -p $(@D)
	@protoc-c -Iproto --descriptor_set_out=$@ $<
