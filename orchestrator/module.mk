PACKAGES += libmicrohttpd-dev

# zonectl has these too.
UPGRADE_SOURCES := $(addprefix orchestrator/,daemons.c releases.c upgrade.c)
$(eval $(call program,zone-orchestrator,$(filter-out %/upgrade.c,$(wildcard orchestrator/*.c orchestrator/*/*.c)),\
	-lmicrohttpd -lnghttp2 -lprotobuf-c -lyaml -lsystemd))
DAEMON_UNITS += orchestrator/zone-orchestrator.service
OTHER_UNITS += $(wildcard orchestrator/units/*.service)

$(eval $(call unit_test,orchestrator-parts,orchestrator/back-off.c orchestrator/exposition.c,-lprotobuf-c))
