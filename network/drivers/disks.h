/* A storage driver's disks, as /dev/hedge/DRIVER/ID. `space` is the network namespace of its current zone. */
#pragma once

#include "network/zone-net.h"

int disks_connect(const char *driver, const Hedge__Net__DriverDisk *disk, const char *space, const char *link,
                  int timeout_ms, int client, struct err *e);

/* Cuts them off from their zone. Their requests wait for the next one. */
int disks_hold(const char *space, struct err *e);

/* Their requests fail. */
int disks_remove(const char *driver, struct err *e);
