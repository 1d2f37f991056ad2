/* What the ends of a driver zone's link agree on: docs/drivers.md. */
#pragma once

#include "lib/base.h"

#define DRIVER_IMAGE "hedge/driver:default"
#define DRIVER_KERNEL "hedge/kernel:drivers"
#define DRIVER_ZONE_PREFIX "driver-"
#define DRIVER_DISK_LINKS "/dev/hedge"
#define DRIVER_NETWORK "network"
#define DRIVER_STORAGE "storage"
#define DRIVER_GPU "gpu"

/* Of a storage driver's link, which ends in a network namespace of its own. A disk's connection has
 * DRIVER_FIRST_PORT plus its number at both ends. */
#define DRIVER_ROOT_ADDRESS 0xa9fe0001U
#define DRIVER_ZONE_ADDRESS 0xa9fe0002U

enum {
    DRIVERS_MAX = 16,
    DRIVER_NAME_MAX = 15, /* an interface may get it */
    DRIVER_DISKS_MAX = 16,
    DRIVER_DISK_ID_MAX = 200,
    DRIVER_FIRST_PORT = 10809,
    DRIVER_LINK_MTU = 65000,
};

int driver_check_name(const char *name, struct err *e);

/* It becomes a file's name. */
bool driver_is_disk_id(const char *id);

/* Gives that interface of this network namespace its address on a storage driver's link, and brings it up. */
int driver_raise_link(int index, uint32_t address, struct err *e);
