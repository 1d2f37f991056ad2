PACKAGES += libjansson-dev libyaml-dev libstdc++-12-dev libc-ares-dev libre2-dev zlib1g-dev

# zonectl's own start is part of every zone's, so it is static, has packed relocations, and takes the
# gRPC that lacks TLS and xDS.
ZONECTL_LIBS = -static-pie -Wl,-z,pack-relative-relocs -Wl,--start-group \
	$$(shell pkg-config --static --libs grpc_unsecure) -lupb -laddress_sorting -lcares -lre2 -lz -Wl,--end-group \
	$(NODE_LIBS) -lprotobuf-c -ljansson -lresolv -lstdc++ -lm
ZONECTL_SOURCES := $(sort $(wildcard tools/zonectl/*.c) daemon/image/reference.c $(NODE_SOURCES))
$(eval $(call program,zonectl,$(ZONECTL_SOURCES),$(ZONECTL_LIBS)))
