# IDM_SOURCES comes from idm/module.mk, which make reads first.
$(eval $(call program,zone-init,$(wildcard zone-init/*.c) $(IDM_SOURCES),-static-pie -lprotobuf-c))

PROGRAMS += $(BUILD)/zone-init.cpio
$(BUILD)/zone-init.cpio: $(BUILD)/bin/zone-init zone-init/make-initramfs
	@echo "  GEN $@"
	@strip -R .note.gnu.build-id -o $(BUILD)/obj/zone-init/init $<
	@zone-init/make-initramfs $(BUILD)/obj/zone-init/init >$@

$(eval $(call unit_test,init-user,zone-init/user.c,))
$(eval $(call unit_test,init-program,$(patsubst %,zone-init/%.c,confine environment mounts program),-lprotobuf-c))
$(eval $(call unit_test,init-modules,zone-init/module-index.c,))
$(eval $(call unit_test,init-volumes,zone-init/contents.c zone-init/path.c,-lprotobuf-c))
$(eval $(call unit_test,init-sysctl,zone-init/sysctl.c zone-init/path.c,))
$(eval $(call unit_test,init-load,zone-init/load.c,))
RELAY_SOURCES := $(patsubst %,zone-init/%.c,cgroup child counters input loop output parcel process)
$(eval $(call unit_test,init-relay,$(RELAY_SOURCES),-lprotobuf-c))
