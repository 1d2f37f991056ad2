PACKAGES += liblz4-dev libxen-dev zlib1g-dev

$(eval $(call program,zone-memory,$(wildcard tools/xen/memory/*.c),-static-pie \
	$(addprefix -lxen,guest ctrl call devicemodel evtchn foreignmemory gnttab toolcore toollog) -lz -llz4 \
	$(foreach name,read write writev,-Xlinker --wrap=$(name))))
