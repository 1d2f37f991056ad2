BENCH_CLIENTS := $(BUILD)/bench/cri-client $(BUILD)/bench/start-client
BENCH_INPUTS := $(BUILD)/bench/marker-init.cpio $(BENCH_CLIENTS)

$(BENCH_CLIENTS): $(BUILD)/bench/%: $(BUILD)/obj/bench/%.o $(BUILD)/obj/libhedge.a
	@mkdir -p $(@D)
	@$(CC) -s -static-pie $(LD_HARDENING) -o $@ $^ -lnghttp2 -lprotobuf-c

$(BUILD)/bench/marker-init.cpio: $(BUILD)/obj/bench/marker-init.o zone-init/make-initramfs
	@mkdir -p $(@D)
	@$(CC) -s -static-pie $(LD_HARDENING) -o $(@D)/marker-init $<
	@zone-init/make-initramfs $(@D)/marker-init >$@
