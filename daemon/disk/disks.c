#include "daemon/disk/disks.h"

#include <stdio.h>

#include "daemon/disk/loop.h"
#include "daemon/disk/mapper.h"
#include "lib/units.h"

enum { REMOVAL_TIMEOUT_MS = 30000 };

/* Running zones were laid out by these, so they cannot change between releases. */
static const struct {
    const char *suffix;
    uint64_t slot_size;
} layouts[DISK_COUNT] = {[DISK_IMAGES] = {"images", 256 * GIB}, [DISK_WRITES] = {"writes", 1024 * GIB}};

struct disk_name {
    char text[64];
};

static struct disk_name name_of(const char *zone_id, enum disk disk)
{
    struct disk_name name;
    snprintf(name.text, sizeof name.text, "hedge-%s-%s", zone_id, layouts[disk].suffix);
    return name;
}

int disks_create(struct xen *xen, const char *zone_id, uint32_t domain, struct err *e)
{
    for (enum disk disk = 0; disk < DISK_COUNT; disk++) {
        struct xen_disk offer = {.index = disk, .writable = disk == DISK_WRITES};
        if (mapper_create(name_of(zone_id, disk).text, SLOT_COUNT * layouts[disk].slot_size, offer.writable,
                          &offer.device, e) < 0 ||
            xen_attach_disk(xen, domain, &offer, e) < 0)
            return -1;
    }
    return 0;
}

int disk_insert(const char *zone_id, enum disk disk, uint32_t slot, int file, struct extent *extent,
                struct err *e)
{
    struct loop loop;
    scoped_fd int held = loop_open(file, &loop, e);
    if (held < 0)
        return -1;
    if (loop.size > layouts[disk].slot_size)
        return err_set(e, EFBIG, "a disk of %s is over the limit of %s", size_format(loop.size).text,
                       size_format(layouts[disk].slot_size).text);
    *extent = (struct extent){.offset = slot * layouts[disk].slot_size, .size = loop.size};
    return mapper_splice(name_of(zone_id, disk).text, extent->offset, loop.device, loop.size, e);
}

int disks_clear_slot(const char *zone_id, uint32_t slot, struct err *e)
{
    for (enum disk disk = 0; disk < DISK_COUNT; disk++)
        if (mapper_splice(name_of(zone_id, disk).text, slot * layouts[disk].slot_size, 0, 0, e) < 0)
            return -1;
    return 0;
}

int disks_remove(const char *zone_id, struct err *e)
{
    int result = 0;
    for (enum disk disk = 0; disk < DISK_COUNT; disk++)
        result |= mapper_remove(name_of(zone_id, disk).text, e);
    return result;
}

int disks_wait_removed(const char *zone_id, struct err *e)
{
    int result = 0;
    for (enum disk disk = 0; disk < DISK_COUNT && result == 0; disk++)
        result = mapper_wait_removed(name_of(zone_id, disk).text, REMOVAL_TIMEOUT_MS, e);
    return result;
}
