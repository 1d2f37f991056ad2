PACKAGES += libarchive-dev libcurl4-openssl-dev libjansson-dev libseccomp-dev libsqlite3-dev libsquashfs-dev \
	libssl-dev ca-certificates

$(eval $(call program,zone-image,$(wildcard daemon/image/helper/*.c) daemon/image/channel.c \
	daemon/image/reference.c,-lcurl -larchive -lsquashfs -ljansson -lseccomp -lcrypto -lprotobuf-c))
