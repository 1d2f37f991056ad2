/* Where a running zone has written to one of its disk files, as the device mapper's statistics count it.
 * These block. */
#pragma once

#include "daemon/disk/disks.h"

enum { WRITE_AREAS_MAX = 1024 };

struct write_watch {
    const char *zone_id;
    uint64_t area_size;           /* a whole number of MiB */
    unsigned by_area, altogether; /* the kernel's names for the counts */
};
int writes_watch(const char *zone_id, struct extent extent, struct write_watch *watch, struct err *e);

/* Sets the areas in which a write has been completed since the last call, and leaves the others alone. */
int writes_collect(const struct write_watch *watch, bool areas[WRITE_AREAS_MAX], struct err *e);

/* Also the watches of an earlier zoned. */
void writes_unwatch_all(const char *zone_id);
