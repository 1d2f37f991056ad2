$(eval $(call program,zone-tunnel,$(wildcard daemon/migration/tunnel/*.c),-lssl -lcrypto -lprotobuf-c))
$(eval $(call unit_test,migration-copy,$(addprefix daemon/migration/,copy-in.c copy-out.c rounds.c) \
	daemon/checkpoint/unpack.c daemon/warden/log-segment.c,-lprotobuf-c -lsystemd -lxxhash -lzstd))
