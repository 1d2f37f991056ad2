# Both ends link these; unused parts are dropped by the linker. They need no library but protobuf-c.
IDM_SOURCES := $(wildcard idm/*.c)
PACKAGES += libxen-dev

$(eval $(call unit_test,idm-streams,$(IDM_SOURCES),-lprotobuf-c))
$(eval $(call unit_test,idm-bad-peer,$(IDM_SOURCES),-lprotobuf-c))
$(eval $(call unit_test,idm-xenstore,idm/xenstore.c,))
$(eval $(call unit_test,idm-racing-peer,$(IDM_SOURCES),-lprotobuf-c))
