PACKAGES += libarchive-dev libcurl4-openssl-dev libjansson-dev libseccomp-dev libsqlite3-dev libsquashfs-dev \
	libssl-dev ca-certificates

$(eval $(call program,zone-image,$(wildcard daemon/image/helper/*.c) daemon/image/channel.c \
	daemon/image/reference.c,-lcurl -larchive -lsquashfs -ljansson -lseccomp -lcrypto -lprotobuf-c))

image_helper_parts = $(1:%=daemon/image/helper/%.c) daemon/image/reference.c
$(eval $(call unit_test,image-reference,daemon/image/reference.c,))
$(eval $(call unit_test,image-tree,$(call image_helper_parts,tree),))
$(eval $(call unit_test,image-formats,$(call image_helper_parts,kernel-format modules stream auth http manifest blob),\
	-lcurl -larchive -lsquashfs -ljansson -lcrypto -lprotobuf-c))
