/* Extents of the zone's two disks, reached as partitions. PID 1 only keeps the table of who uses which
 * partition number; children talk to the disks. */
#pragma once

#include "lib/base.h"
#include "zone-init/wire.h"

enum disk { DISK_IMAGES, DISK_WRITES, DISKS };

struct partition;

/* In PID 1. Those who ask for the same extent of the image disk share a partition, and so its cache. */
struct partition *partition_claim(enum disk disk, const Extent *extent, struct err *e);
/* Accepts NULL. */
void partition_release(struct partition *partition);

/* In a child. Waits for the disk if its driver is still attaching it. */
int partition_mount(const struct partition *partition, const char *target, const char *type,
                    unsigned long flags, const char *options, struct err *e);

/* In a child. Does nothing if `partition` is NULL, was never added, or has another user. */
int partition_delete(const struct partition *partition, struct err *e);
