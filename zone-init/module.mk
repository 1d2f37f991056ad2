# IDM_SOURCES comes from idm/module.mk, which make reads first.
$(eval $(call program,zone-init,$(wildcard zone-init/*.c) $(IDM_SOURCES),-static-pie -lprotobuf-c))

PROGRAMS += $(BUILD)/zone-init.cpio
$(BUILD)/zone-init.cpio: $(BUILD)/bin/zone-init zone-init/make-initramfs
	@echo "  GEN $@"
	@strip -R .note.gnu.build-id -o $(BUILD)/obj/zone-init/init $<
	@zone-init/make-initramfs $(BUILD)/obj/zone-init/init >$@
