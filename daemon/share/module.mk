SHARE_SERVER := $(filter-out $(addprefix daemon/share/,main.c view% policy%),$(wildcard daemon/share/*.c)) \
	idm/share-ring.c

$(eval $(call program,zone-share,$(wildcard daemon/share/*.c) idm/share-ring.c, \
	-static-pie -lprotobuf-c -lxengnttab -lxenevtchn -lxentoollog -lxentoolcore))
