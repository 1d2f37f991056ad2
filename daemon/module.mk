PACKAGES += libxxhash-dev libzstd-dev

ZONED_SOURCES := $(wildcard daemon/*.c daemon/api/*.c daemon/checkpoint/*.c daemon/migration/*.c daemon/sleep/*.c daemon/device/*.c daemon/disk/*.c daemon/image/*.c daemon/network/*.c \
	daemon/pool/*.c daemon/resources/*.c daemon/volume/*.c daemon/warden/log*.c tools/xen/*.c)
ZONED_LIBS := -lxenguest -lxenctrl -lxenforeignmemory -lxenstore -lnghttp2 -lprotobuf-c -lsqlite3 -lyaml -ljansson -lsystemd -lzstd \
	-l:libxxhash.a
$(eval $(call program,zoned,$(ZONED_SOURCES),$(ZONED_LIBS)))
DAEMON_UNITS += daemon/zoned.service

$(eval $(call unit_test,zoned-process,daemon/process.c,-lprotobuf-c))
$(eval $(call unit_test,zoned-records,daemon/records.c,-lprotobuf-c -lsqlite3 -lsystemd))
$(eval $(call unit_test,zoned-silence,daemon/silence.c,))
$(eval $(call unit_test,xen-kernel-file,tools/xen/kernel-file.c,))
$(eval $(call unit_test,zoned-volume,$(addprefix daemon/volume/,snapshot.c parcels.c watcher.c),-lprotobuf-c -lsystemd))
$(eval $(call unit_test,share-policy,$(wildcard daemon/share/policy*.c),-lprotobuf-c))
$(eval $(call unit_test,zoned-memory-plan,daemon/resources/memory-plan.c,))
$(eval $(call unit_test,zoned-pin-plan,daemon/resources/pin-plan.c,))
$(eval $(call unit_test,zoned-demand,daemon/pool/demand.c,))
$(eval $(call unit_test,zoned-isolation,daemon/device/isolation.c,))
$(eval $(call unit_test,zoned-audit,daemon/audit.c,))
$(eval $(call unit_test,zoned-stacks,daemon/symbols.c tools/xen/stack.c,))

LIFE_TEST_SOURCES := $(wildcard tests/unit/life-*.c) \
	$(addprefix daemon/,zone.c zone-life.c zone-start.c container-life.c restart.c warden-link.c lookup.c process.c)
LIFE_TEST_FLAGS := -lprotobuf-c -lsystemd -Wl,--wrap=monotonic_ns,--wrap=realtime_ns
$(eval $(call unit_test,zoned-life,$(LIFE_TEST_SOURCES),$(LIFE_TEST_FLAGS)))
CHECKPOINT_READERS := $(addprefix daemon/checkpoint/,unpack.c check.c)
CHECKPOINT_HELPERS := daemon/warden/log-segment.c daemon/request.c daemon/name.c
$(eval $(call unit_test,checkpoint-archive,daemon/checkpoint/pack.c $(CHECKPOINT_READERS) $(CHECKPOINT_HELPERS),\
	-lprotobuf-c -lsystemd -lzstd))
