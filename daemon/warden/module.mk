LOG_SOURCES := $(wildcard daemon/warden/log*.c)
WARDEN_LOGIC := $(filter-out %/main.c %/xen.c,$(wildcard daemon/warden/*.c)) $(IDM_SOURCES)

$(eval $(call program,zone-warden,daemon/warden/main.c daemon/warden/xen.c $(WARDEN_LOGIC), \
	-static-pie -lprotobuf-c -lxengnttab -lxenevtchn -lxentoollog -lxentoolcore))

WARDEN_RIG := tests/unit/warden-rig.c $(WARDEN_LOGIC)
$(eval $(call unit_test,warden-log,$(WARDEN_RIG),-lprotobuf-c))
$(eval $(call unit_test,warden-logic,$(WARDEN_RIG),-lprotobuf-c))

# Not sanitized: it checks the system call filter against the real malloc.
UNIT_TESTS += $(BUILD)/unit/warden-process
$(BUILD)/unit/warden-process: $(patsubst %.c,$(BUILD)/obj/%.o,tests/unit/warden-process.c $(WARDEN_RIG)) \
		$(BUILD)/obj/libhedge.a
	@mkdir -p $(@D)
	@$(CC) $(LD_HARDENING) -o $@ $^ -lprotobuf-c -lcmocka
