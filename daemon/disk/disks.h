/* A zone's two disks: one read-only for images, one for writes. Each is a row of equal slots, so that a
 * container arrives by a table reload, with no hot-plug. All of these block. */
#pragma once

#include "tools/xen/xen.h"

enum {
    ZONE_CONTAINERS_MAX = 64,
    ZONE_DISK_VOLUMES_MAX = 60,
    /* Slot 0 stays zeros, so that the zone finds no partition table. */
    SLOT_KERNEL_ADDONS = 1,
    SLOT_FIRST_CONTAINER = 2,
    SLOT_FIRST_VOLUME = SLOT_FIRST_CONTAINER + ZONE_CONTAINERS_MAX,
    SLOT_COUNT = SLOT_FIRST_VOLUME + ZONE_DISK_VOLUMES_MAX,
};

enum disk { DISK_IMAGES, DISK_WRITES, DISK_COUNT };

struct extent {
    uint64_t offset, size;
};

/* `with_discard` lets the zone give back space in the write disk's files, at the cost of a loop device. */
int disks_create(struct xen *xen, const char *zone_id, uint32_t domain, bool with_discard, struct err *e);

/* For a zone that changes its domain. Disks that were made for domain 0 have not been offered to any. */
int disks_offer(struct xen *xen, const char *zone_id, uint32_t domain, struct err *e);
int disks_wait_unused(const char *zone_id, struct err *e);

/* Shows the open file in the slot, and says where that is. */
int disk_insert(const char *zone_id, enum disk disk, uint32_t slot, int file, struct extent *extent,
                struct err *e);
int disks_clear_slot(const char *zone_id, uint32_t slot, struct err *e);

/* As mapper_message. */
char *disk_message(const char *zone_id, enum disk disk, const char *message, size_t limit, struct err *e);

/* The disks go when their back end lets go of them. Missing disks are no failure. */
int disks_remove(const char *zone_id, struct err *e);
int disks_wait_removed(const char *zone_id, struct err *e);
