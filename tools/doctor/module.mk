DOCTOR_SOURCES := $(wildcard tools/doctor/*.c) network/configuration.c network/plugin-path.c

$(eval $(call unit_test,doctor-findings,$(DOCTOR_SOURCES),-lyaml -ljansson -lnghttp2 -lprotobuf-c))
