OPENCL_PACKAGES := binutils busybox-static opencl-c-headers ocl-icd-opencl-dev
TEST_PACKAGES += $(OPENCL_PACKAGES)

.PHONY: opencl
## Build the image of zones that share a GPU, into build/images; needs micromamba
opencl:
	@tools/build/install-packages $(sort $(PACKAGES) $(OPENCL_PACKAGES))
	+@$(PARALLEL_MAKE) $(BUILD)/images/opencl.tar

$(BUILD)/images/opencl.tar: zone-driver/opencl/pack $(BUILD)/bin/zone-driver $(BUILD)/opencl/opencl-trial \
		$(BUILD)/opencl/libhedge-layer.so tools/images/oci.sh
	@echo "  OCI $@"
	@$< $@ $(filter $(BUILD)/%,$^)

$(BUILD)/opencl/opencl-trial: $(BUILD)/obj/zone-driver/opencl/trial.o
	@mkdir -p $(@D)
	@$(CC) $(LD_HARDENING) -Wl,-rpath,'$$ORIGIN/../lib' -o $@ $< -lOpenCL

$(BUILD)/opencl/libhedge-layer.so: zone-driver/opencl/layer.c zone-driver/opencl/layer.h
	@mkdir -p $(@D)
	@$(CC) $(C_DIALECT) $(C_WARNINGS) $(C_HARDENING) $(CFLAGS) $(LD_HARDENING) -fPIC -shared -o $@ $<

$(eval $(call unit_test,opencl-layer,zone-driver/opencl/layer.c,))
