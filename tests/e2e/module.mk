TEST_PACKAGES += iproute2 python3-pytest

E2E_INPUTS := $(BUILD)/tests/die-at.so
$(BUILD)/tests/die-at.so: tests/e2e/die-at.c
	@mkdir -p $(@D)
	@$(CC) $(C_DIALECT) $(C_WARNINGS) $(CFLAGS) -shared -fPIC -o $@ $<
