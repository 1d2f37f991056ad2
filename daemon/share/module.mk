SHARE_SERVER := $(filter-out $(addprefix daemon/share/,main.c view% policy%),$(wildcard daemon/share/*.c)) \
	idm/share-ring.c

$(eval $(call program,zone-share,$(wildcard daemon/share/*.c) idm/share-ring.c, \
	-static-pie -lprotobuf-c -lxengnttab -lxenevtchn -lxentoollog -lxentoolcore))

SHARE_RIG := tests/unit/share-rig.c $(SHARE_SERVER)
$(eval $(call unit_test,share-requests,$(SHARE_RIG),))
$(eval $(call unit_test,share-bad-zone,$(SHARE_RIG),))

# Not sanitized: it runs under the real system call filter.
UNIT_TESTS += $(BUILD)/unit/share-confined
$(BUILD)/unit/share-confined: $(patsubst %.c,$(BUILD)/obj/%.o,tests/unit/share-bad-zone.c $(SHARE_RIG)) \
		$(BUILD)/obj/libhedge.a
	@mkdir -p $(@D)
	@$(CC) $(LD_HARDENING) -o $@ $^ -lcmocka
