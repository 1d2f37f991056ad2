PACKAGES += libgrpc-dev libsystemd-dev

$(eval $(call unit_test,lib-text,,))
$(eval $(call unit_test,lib-file,,-lprotobuf-c))
$(eval $(call unit_test,settings-load,daemon/settings.c,-lyaml))
$(eval $(call unit_test,rpc-round-trip,,-lgrpc -lgpr -lsystemd -lprotobuf-c))
