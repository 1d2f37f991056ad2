BENCH_INPUTS := $(BUILD)/bench/marker-init.cpio

$(BUILD)/bench/marker-init.cpio: $(BUILD)/obj/bench/marker-init.o zone-init/make-initramfs
	@mkdir -p $(@D)
	@$(CC) -s -static-pie $(LD_HARDENING) -o $(@D)/marker-init $<
	@zone-init/make-initramfs $(@D)/marker-init >$@
