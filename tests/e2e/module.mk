TEST_PACKAGES += iproute2 iptables iputils-ping python3-pytest qemu-utils tcpdump

E2E_INPUTS := $(BUILD)/tests/die-at.so $(BUILD)/tests/net-probe
$(BUILD)/tests/die-at.so: tests/e2e/die-at.c
	@mkdir -p $(@D)
	@$(CC) $(C_DIALECT) $(C_WARNINGS) $(CFLAGS) -shared -fPIC -o $@ $<

E2E_INPUTS += $(BUILD)/tests/zones.schema
$(BUILD)/tests/zones.schema: proto/zones.proto proto/container.proto
	@mkdir -p $(@D)
	@protoc-c -Iproto --include_imports --descriptor_set_out=$@ $<

$(BUILD)/tests/net-probe: tests/e2e/net-probe.c
	@mkdir -p $(@D)
	@$(CC) $(C_DIALECT) $(C_WARNINGS) $(CFLAGS) -o $@ $<

E2E_INPUTS += $(BUILD)/tests/holdings
$(BUILD)/tests/holdings: tests/e2e/holdings.c
	@mkdir -p $(@D)
	@$(CC) $(C_DIALECT) $(C_WARNINGS) $(CFLAGS) -s -static -o $@ $< \
		$(addprefix -lxen,ctrl store call devicemodel evtchn foreignmemory gnttab toolcore toollog)

E2E_INPUTS += $(BUILD)/tests/share-probe
$(BUILD)/tests/share-probe: tests/e2e/share-probe.c
	@mkdir -p $(@D)
	@$(CC) $(C_DIALECT) $(C_WARNINGS) $(CFLAGS) -static -s -o $@ $<

E2E_INPUTS += $(BUILD)/tests/view-probe
$(BUILD)/tests/view-probe: tests/e2e/view-probe.c
	@mkdir -p $(@D)
	@$(CC) $(C_DIALECT) $(C_WARNINGS) $(CFLAGS) -static -s -o $@ $<

E2E_INPUTS += $(BUILD)/tests/card-probe $(BUILD)/tests/fpu-probe $(BUILD)/tests/load-probe $(BUILD)/tests/xen-probe
$(patsubst %,$(BUILD)/tests/%-probe,card fpu load): $(BUILD)/tests/%: $(BUILD)/obj/tests/e2e/%.o $(BUILD)/obj/libhedge.a
	@mkdir -p $(@D)
	@$(CC) -s -static-pie $(LD_HARDENING) -o $@ $^

$(BUILD)/tests/xen-probe: $(patsubst %.c,$(BUILD)/obj/%.o,tests/e2e/xen-probe.c $(wildcard tools/xen/*.c)) \
		$(BUILD)/obj/libhedge.a
	@mkdir -p $(@D)
	@$(CC) -s $(LD_HARDENING) -o $@ $^ -lxenguest -lxenctrl -lxenforeignmemory -lxenstore

$(BUILD)/tests/opencl-probe: tests/e2e/opencl-probe.c
	@mkdir -p $(@D)
	@$(CC) $(C_DIALECT) $(C_WARNINGS) $(CFLAGS) -s -o $@ $< -lOpenCL

E2E_INPUTS += $(BUILD)/tests/rogue
$(BUILD)/tests/rogue: $(patsubst %.c,$(BUILD)/obj/%.o,tests/e2e/rogue.c $(IDM_SOURCES)) $(BUILD)/obj/libhedge.a
	@mkdir -p $(@D)
	@$(CC) -s -static-pie $(LD_HARDENING) -o $@ $^ -lprotobuf-c

E2E_INPUTS += $(BUILD)/tests/hypercall-probe
$(BUILD)/tests/hypercall-probe: tests/e2e/hypercall-probe.c
	@mkdir -p $(@D)
	@$(CC) $(C_DIALECT) $(C_WARNINGS) $(CFLAGS) -static -s -o $@ $<
