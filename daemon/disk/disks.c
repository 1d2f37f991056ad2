#include "daemon/disk/disks.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>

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

/* A disk passes discards on only if all of its parts do, and the zero target of Linux 6.1 does not. A loop
 * device does. Its file is sealed, so that a zone cannot fill the root zone's memory through it. */
static int open_zeros(uint64_t size, struct loop *loop, struct err *e)
{
    scoped_fd int file = memfd_create("zeros", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (file < 0 || ftruncate(file, (off_t)size) < 0 || fcntl(file, F_ADD_SEALS, F_SEAL_WRITE) < 0)
        return err_sys(e, "make a file of zeros");
    return loop_open(file, false, loop, e);
}

int disks_create(struct xen *xen, const char *zone_id, uint32_t domain, bool with_discard, struct err *e)
{
    for (enum disk disk = 0; disk < DISK_COUNT; disk++) {
        struct xen_disk offer = {.index = disk, .writable = disk == DISK_WRITES};
        uint64_t size = SLOT_COUNT * layouts[disk].slot_size;
        struct loop zeros = {0};
        scoped_fd int held = -1;
        if (with_discard && offer.writable && (held = open_zeros(size, &zeros, e)) < 0)
            return -1;
        if (mapper_create(name_of(zone_id, disk).text, size, offer.writable, zeros.device, &offer.device, e) <
                0 ||
            (domain && xen_attach_disk(xen, domain, &offer, e) < 0))
            return -1;
    }
    return 0;
}

int disks_offer(struct xen *xen, const char *zone_id, uint32_t domain, struct err *e)
{
    for (enum disk disk = 0; disk < DISK_COUNT; disk++) {
        struct xen_disk offer = {.index = disk, .writable = disk == DISK_WRITES};
        if (mapper_find(name_of(zone_id, disk).text, &offer.device, &(bool){false}, e) < 0 ||
            xen_attach_disk(xen, domain, &offer, e) < 0)
            return -1;
    }
    return 0;
}

int disks_wait_unused(const char *zone_id, struct err *e)
{
    enum { PAUSE_MS = 10 };
    struct disk_name name = name_of(zone_id, DISK_WRITES);
    for (int waited_ms = 0; waited_ms < REMOVAL_TIMEOUT_MS; waited_ms += PAUSE_MS) {
        bool is_open = false;
        if (mapper_find(name.text, &(dev_t){0}, &is_open, e) < 0)
            return -1;
        if (!is_open)
            return 0;
        usleep(PAUSE_MS * 1000);
    }
    return err_set(e, EBUSY, "disk %s is still in use", name.text);
}

int disk_insert(const char *zone_id, enum disk disk, uint32_t slot, int file, struct extent *extent,
                struct err *e)
{
    struct loop loop;
    /* Zones share an image's pages in the root zone. What one writes, it caches itself. */
    scoped_fd int held = loop_open(file, disk == DISK_WRITES, &loop, e);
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

char *disk_message(const char *zone_id, enum disk disk, const char *message, size_t limit, struct err *e)
{
    return mapper_message(name_of(zone_id, disk).text, message, limit, e);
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
