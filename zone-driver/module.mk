$(eval $(call program,zone-driver,$(wildcard zone-driver/*.c zone-driver/gpu/*.c),-static-pie))

$(BUILD)/images/driver.tar: zone-driver/pack $(BUILD)/bin/zone-driver tools/images/oci.sh
	@echo "  OCI $@"
	@$< $(BUILD)/bin/zone-driver $@

$(eval $(call unit_test,driver-nbd,zone-driver/nbd-server.c,))
