# The folders below add to CRI_LIBS.
CRI_LIBS += -lgrpc -lgpr -lprotobuf-c -lsqlite3 -lyaml -lsystemd
$(eval $(call program,zone-cri,$(wildcard cri/*.c cri/*/*.c) daemon/image/reference.c,$$(CRI_LIBS)))
DAEMON_UNITS += cri/zone-cri.service

