LOG_SOURCES := $(wildcard daemon/warden/log*.c)
