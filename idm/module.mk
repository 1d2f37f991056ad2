# Both ends link these; unused parts are dropped by the linker. They need no library but protobuf-c.
IDM_SOURCES := $(wildcard idm/*.c)
PACKAGES += libxen-dev
