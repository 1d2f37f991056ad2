PACKAGES += libjansson-dev libyaml-dev nettle-dev

# zonectl's own start is part of every zone's, so it is static and has packed relocations.
ZONECTL_LIBS = -static-pie -Wl,-z,pack-relative-relocs $(NODE_LIBS) -lnghttp2 -lprotobuf-c -ljansson -lnettle -lyaml \
	-lresolv -lm
ZONECTL_SOURCES := $(sort $(wildcard tools/zonectl/*.c) daemon/image/reference.c $(NODE_SOURCES) $(DOCTOR_SOURCES) \
	$(UPGRADE_SOURCES))
$(eval $(call program,zonectl,$(ZONECTL_SOURCES),$(ZONECTL_LIBS)))

zonectl_parts = $(1:%=tools/zonectl/%.c)
$(eval $(call unit_test,cli-options,$(call zonectl_parts,options process terminal),-lprotobuf-c))
$(eval $(call unit_test,cli-format,$(call zonectl_parts,format table json log-lines output terminal),\
	-lprotobuf-c -ljansson))
$(eval $(call unit_test,cli-credentials,$(call zonectl_parts,credentials credential-helper),-ljansson -lresolv))
$(eval $(call unit_test,cli-mounts,$(call zonectl_parts,mounts),-lprotobuf-c))
$(eval $(call unit_test,cli-redact,$(call zonectl_parts,redact),))
