# The folders below add to CRI_LIBS.
CRI_LIBS += -lnghttp2 -lprotobuf-c -lsqlite3 -lyaml -lsystemd
$(eval $(call program,zone-cri,$(wildcard cri/*.c cri/*/*.c) daemon/image/reference.c,$$(CRI_LIBS)))
DAEMON_UNITS += cri/zone-cri.service

PLAN_SOURCES := $(wildcard cri/plan/*.c cri/seccomp/*.c) cri/pool.c cri/image/kernels.c daemon/image/reference.c
$(foreach name,cri-plan cri-fields,\
	$(eval $(call unit_test,$(name),$(PLAN_SOURCES),-ljansson -lprotobuf-c -lseccomp -lyaml)))
$(eval $(call unit_test,cri-log-file,cri/log-file.c cri/pool.c,-lprotobuf-c))
