/* A container's /dev. Called inside its root, with a umask of 0. */
#pragma once

#include <glob.h>

#include "lib/base.h"

/* Some of the zone's character devices, for a container that is not privileged. */
struct device_files {
    glob_t paths;
    dev_t *numbers; /* 0 for what is none */
};

/* Called before the container's root is entered. */
int device_files_find(struct device_files *files, char *const *patterns, size_t count, struct err *e);
void device_files_free(struct device_files *files);

/* `shm` is a mount_copy of the zone's shared memory. `zone_devices` is the zone's /dev for a privileged
 * container, which gets each node in it, and otherwise -1. */
int devices_mount(int shm, int zone_devices, const struct device_files *files, struct err *e);

/* Makes the container's first terminal its /dev/console. */
int devices_add_console(struct err *e);
