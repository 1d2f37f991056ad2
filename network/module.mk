PACKAGES += clang libbpf-dev
TEST_PACKAGES += containernetworking-plugins iproute2 jq

FILTER_OBJECT := $(BUILD)/obj/network/bpf/filter.bpf
$(FILTER_OBJECT): $(wildcard network/bpf/*)
	@mkdir -p $(@D)
	@echo "  CC  network/bpf/filter.c"
	@clang -target bpf -mcpu=v3 -std=gnu11 -O2 -g -Wall -Wextra -Wshadow -Werror -fdebug-prefix-map=$(CURDIR)=. -I. \
		-idirafter /usr/include/$$($(CC) -print-multiarch) -c -o $@ network/bpf/filter.c
$(BUILD)/obj/network/filter/object.o $(BUILD)/sanitized/network/filter/object.o: network/filter/object.S $(FILTER_OBJECT)
	@mkdir -p $(@D)
	@$(CC) -fcf-protection -DFILTER_OBJECT='"$(FILTER_OBJECT)"' -c -o $@ $<

# The last is no C file, but is linked as one would be.
NETWORK_SOURCES := $(filter-out network/main.c,$(wildcard network/*.c network/filter/*.c network/flows/*.c network/drivers/*.c \
	network/probes/*.c)) \
	network/names/launch.c network/names/frame.c network/filter/object.c
NETWORK_LIBS := -lbpf -lprotobuf-c -ljansson -lyaml -lsystemd -lssl -lcrypto
$(eval $(call program,zone-net,network/main.c $(NETWORK_SOURCES),$(NETWORK_LIBS)))
DAEMON_UNITS += network/zone-net.service

GATE_SOURCES := $(patsubst %,network/%.c,names/dns names/frame names/gate filter/policy)
$(eval $(call program,zone-names,$(GATE_SOURCES) $(patsubst %,network/%.c,names/main names/leases filter/record),\
	-lbpf -lprotobuf-c -lsystemd))

$(eval $(call unit_test,net-attach,$(NETWORK_SOURCES) $(wildcard zone-init/link*.c),$(NETWORK_LIBS)))
$(eval $(call unit_test,net-input,$(patsubst %,network/%.c,capabilities configuration plugin plugin-path) \
	daemon/network/check.c daemon/network/names.c tools/zonectl/ports.c,-lprotobuf-c -ljansson))
$(eval $(call unit_test,net-dial,network/filter/policy.c daemon/network/check.c,-lprotobuf-c))
$(eval $(call unit_test,net-names,$(GATE_SOURCES),-lprotobuf-c))
PROBE_READERS := $(patsubst %,network/%.c,names/frame probes/conversation probes/grpc probes/probes probes/tls)
PROBE_LIBS := -lprotobuf-c -lssl -lcrypto
$(eval $(call unit_test,net-probes,$(PROBE_READERS),$(PROBE_LIBS) -lnghttp2))
