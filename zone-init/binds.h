/* The parts of volumes that a container mounts. In its first process, with a umask of 0. */
#pragma once

#include "lib/base.h"
#include "zone-init/wire.h"

#define MOUNTS_MAX 1024

/* Starts zeroed. */
struct binds {
    struct bind *list;
    size_t count;
};

/* Before the change of root. */
int binds_collect(struct binds *binds, const StartContainer *container, struct err *e);

/* After it: keeps a file of the root filesystem in view, should a volume cover its directory. */
int binds_keep_in_view(struct binds *binds, const char *path, struct err *e);

/* Shallow destinations first. Mount points are made before any volume turns read-only. */
int binds_attach(struct binds *binds, bool with_devices, struct err *e);

void binds_free(struct binds *binds);
