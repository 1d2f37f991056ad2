LOG_SOURCES := $(wildcard daemon/warden/log*.c)
WARDEN_LOGIC := $(filter-out %/main.c %/xen.c,$(wildcard daemon/warden/*.c)) $(IDM_SOURCES)

$(eval $(call program,zone-warden,daemon/warden/main.c daemon/warden/xen.c $(WARDEN_LOGIC), \
	-static-pie -lprotobuf-c -lxengnttab -lxenevtchn -lxentoollog -lxentoolcore))
