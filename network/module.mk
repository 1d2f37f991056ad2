TEST_PACKAGES += containernetworking-plugins iproute2 jq

NETWORK_SOURCES := $(filter-out network/main.c,$(wildcard network/*.c))
$(eval $(call program,zone-net,network/main.c $(NETWORK_SOURCES),-lprotobuf-c -ljansson -lyaml -lsystemd))
DAEMON_UNITS += network/zone-net.service

$(eval $(call unit_test,net-attach,$(NETWORK_SOURCES) $(wildcard zone-init/link*.c),-lprotobuf-c -ljansson -lsystemd))
$(eval $(call unit_test,net-input,$(patsubst %,network/%.c,capabilities configuration plugin) \
	daemon/network/check.c daemon/network/names.c tools/zonectl/ports.c,-lprotobuf-c -ljansson))
