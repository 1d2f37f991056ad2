$(eval $(call program,zone-net,$(wildcard network/*.c),-lprotobuf-c -ljansson -lyaml -lsystemd))
DAEMON_UNITS += network/zone-net.service
