PACKAGES += libgrpc-dev libsystemd-dev
