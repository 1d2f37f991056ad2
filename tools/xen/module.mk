PACKAGES += libxen-dev
