PACKAGES += libnghttp2-dev libsystemd-dev libsqlite3-dev

$(eval $(call unit_test,lib-db,,-lsqlite3))
$(eval $(call unit_test,lib-cpu-list,,))
$(eval $(call unit_test,lib-text,,))
$(eval $(call unit_test,lib-file,,-lprotobuf-c))
$(eval $(call unit_test,settings-load,,-lyaml))
$(eval $(call unit_test,rpc-round-trip,,-lnghttp2 -lsystemd -lprotobuf-c))
$(eval $(call unit_test,lib-rule,,))
