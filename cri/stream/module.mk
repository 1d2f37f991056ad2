PACKAGES += libjansson-dev libmicrohttpd-dev libwslay-dev nettle-dev zlib1g-dev
STREAM_LIBS := -ljansson -lmicrohttpd -lnettle -lwslay -lz
CRI_LIBS += $(STREAM_LIBS)
