$(eval $(call program,zone-tunnel,$(wildcard daemon/migration/tunnel/*.c),-lssl -lcrypto -lprotobuf-c))
