PACKAGES += libjansson-dev libmicrohttpd-dev libwslay-dev nettle-dev zlib1g-dev
STREAM_LIBS := -ljansson -lmicrohttpd -lnettle -lwslay -lz
CRI_LIBS += $(STREAM_LIBS)

TEST_PACKAGES += python3-websocket
STREAM_MUXES := $(addprefix cri/stream/,spdy.c spdy-headers.c tunnel.c websocket.c)
$(eval $(call unit_test,stream-spdy,$(STREAM_MUXES),$(STREAM_LIBS)))
$(eval $(call unit_test,stream-websocket,$(STREAM_MUXES),$(STREAM_LIBS)))
$(eval $(call unit_test,stream-requests,$(STREAM_MUXES) $(addprefix cri/stream/,command-json.c protocols.c tickets.c),\
	$(STREAM_LIBS) -lprotobuf-c -lsystemd))
$(eval $(call unit_test,stream-server,$(wildcard cri/stream/*.c),$(STREAM_LIBS) -lnghttp2 -lprotobuf-c -lsystemd))
