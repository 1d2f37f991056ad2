BENCH_CLIENTS := $(BUILD)/bench/cri-client $(BUILD)/bench/start-client
BENCH_INPUTS := $(BENCH_CLIENTS) $(addprefix $(BUILD)/bench/,marker-init.cpio channel-probe.cpio ticker.cpio toolstack-client)
BENCH_PACKAGES := gnuplot-nox

$(BENCH_CLIENTS): $(BUILD)/bench/%: $(BUILD)/obj/bench/%.o $(BUILD)/obj/libhedge.a
	@mkdir -p $(@D)
	@$(CC) -s -static-pie $(LD_HARDENING) -o $@ $^ -lnghttp2 -lprotobuf-c

$(BUILD)/bench/toolstack-client: $(patsubst %.c,$(BUILD)/obj/%.o,bench/toolstack-client.c $(wildcard tools/xen/*.c)) \
		$(BUILD)/obj/libhedge.a
	@mkdir -p $(@D)
	@$(CC) -s $(LD_HARDENING) -o $@ $^ -lxenguest -lxenctrl -lxenforeignmemory -lxenstore -lsystemd

$(BUILD)/bench/marker-init $(BUILD)/bench/ticker: $(BUILD)/bench/%: $(BUILD)/obj/bench/%.o
	@mkdir -p $(@D)
	@$(CC) -s -static-pie $(LD_HARDENING) -o $@ $<

CHANNEL_SOURCES := $(wildcard bench/channel/*.c idm/*.c) daemon/warden/announcement.c
$(BUILD)/bench/channel-probe: $(CHANNEL_SOURCES:%.c=$(BUILD)/obj/%.o) $(BUILD)/obj/libhedge.a
	@mkdir -p $(@D)
	@$(CC) -s -static-pie $(LD_HARDENING) -o $@ $^ -lprotobuf-c \
		$(addprefix -lxen,vchan store gnttab evtchn toolcore toollog)

$(BUILD)/bench/%.cpio: $(BUILD)/bench/% zone-init/make-initramfs
	@zone-init/make-initramfs $< >$@
