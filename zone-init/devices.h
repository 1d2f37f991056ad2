/* A container's /dev. Called inside its root, with a umask of 0. */
#pragma once

#include "lib/base.h"

/* `shm` is a mount_copy of the zone's shared memory. `zone_devices` is the zone's /dev for a privileged
 * container, which gets each node in it, and otherwise -1. */
int devices_mount(int shm, int zone_devices, struct err *e);

/* Makes the container's first terminal its /dev/console. */
int devices_add_console(struct err *e);
