#include <sys/sysmacros.h>

#include "tools/xen/internal.h"

enum { XVD_MAJOR = 202, MINORS_PER_DISK = 16 };

struct attachment {
    uint32_t domain;
    const struct xen_disk *disk;
};

uint32_t disk_number(uint32_t index)
{
    return XVD_MAJOR << 8 | index * MINORS_PER_DISK;
}

/* Only what blkback and blkfront read: every key wakes the back end's domain once more. */
static void describe(struct store_writer *writer, const void *context)
{
    const struct attachment *attachment = context;
    const struct xen_disk *disk = attachment->disk;
    struct store_device device = {"vbd", attachment->domain, disk->backend, disk_number(disk->index)};
    store_enter_front(writer, &device);
    store_put(writer, "virtual-device", "%u", device.number);
    store_put(writer, "device-type", "disk");

    store_enter_back(writer, &device);
    store_put(writer, "dev", "xvd%c", 'a' + disk->index);
    store_put(writer, "physical-device", "%x:%x", major(disk->device), minor(disk->device));
    store_put(writer, "mode", disk->writable ? "w" : "r");
    /* blkback waits for a discard where nothing can stop it. */
    if (disk->index >= XEN_FIRST_ADDED_DISK)
        store_put(writer, "discard-enable", "0");
}

int xen_attach_disk(struct xen *xen, uint32_t domain, const struct xen_disk *disk, struct err *e)
{
    return store_transact(xen->store, describe, &(struct attachment){domain, disk}, e);
}

bool disk_look_up(struct xs_handle *store, uint32_t domain, struct xen_disk *disk)
{
    struct store_device device = {"vbd", domain, disk->backend, disk_number(disk->index)};
    scoped_free char *numbers = store_read_back(store, &device, "physical-device");
    scoped_free char *mode = numbers ? store_read_back(store, &device, "mode") : NULL;
    if (!mode)
        return false;
    char *rest = NULL;
    unsigned long major_number = strtoul(numbers, &rest, 16);
    disk->device = makedev(major_number, strtoul(rest + (*rest == ':'), NULL, 16));
    disk->writable = *mode == 'w';
    return true;
}

bool xen_look_up_disk(struct xen *xen, uint32_t domain, struct xen_disk *disk)
{
    return disk->index < XEN_DISKS_MAX && disk_look_up(xen->store, domain, disk);
}

int xen_add_disk(struct xen *xen, uint32_t domain, struct xen_disk disk, dev_t *inside, struct err *e)
{
    for (disk.index = XEN_FIRST_ADDED_DISK; disk.index < XEN_DISKS_MAX; disk.index++) {
        struct xen_disk there = disk;
        *inside = makedev(XVD_MAJOR, disk.index * MINORS_PER_DISK);
        if (!disk_look_up(xen->store, domain, &there))
            return xen_attach_disk(xen, domain, &disk, e);
        if (there.device == disk.device && there.writable == disk.writable)
            return 0;
    }
    return err_set(e, ENOSPC, "at most %d block devices can be added to a zone",
                   XEN_DISKS_MAX - XEN_FIRST_ADDED_DISK);
}
