TEST_PACKAGES += iproute2 python3-pytest
