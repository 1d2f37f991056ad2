PACKAGES += libjansson-dev libyaml-dev libstdc++-12-dev libc-ares-dev libre2-dev zlib1g-dev

# Name lookups would need NSS's shared libraries, and gRPC makes none on a socket that it is handed.
ZONECTL_NO_NSS := $(foreach f,getaddrinfo getservbyname getservbyport_r,-Wl,--wrap=$f,--defsym=__wrap_$f=abort)
# zonectl's own start is part of every zone's, so it is static, has packed relocations, and takes the
# gRPC that lacks TLS and xDS.
ZONECTL_LIBS = -static-pie -Wl,-z,pack-relative-relocs $(ZONECTL_NO_NSS) -Wl,--start-group \
	$$(shell pkg-config --static --libs grpc_unsecure) -lupb -laddress_sorting -lcares -lre2 -lz -Wl,--end-group \
	$(NODE_LIBS) -lprotobuf-c -ljansson -lresolv -lstdc++ -lm
ZONECTL_SOURCES := $(sort $(wildcard tools/zonectl/*.c) daemon/image/reference.c $(NODE_SOURCES))
$(eval $(call program,zonectl,$(ZONECTL_SOURCES),$(ZONECTL_LIBS)))

zonectl_parts = $(1:%=tools/zonectl/%.c)
$(eval $(call unit_test,cli-options,$(call zonectl_parts,options process terminal),-lprotobuf-c))
$(eval $(call unit_test,cli-format,$(call zonectl_parts,format table json log-lines output terminal),\
	-lprotobuf-c -ljansson))
$(eval $(call unit_test,cli-credentials,$(call zonectl_parts,credentials credential-helper),-ljansson -lresolv))
