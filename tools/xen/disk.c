#include <sys/sysmacros.h>

#include "tools/xen/internal.h"

enum { XVD_MAJOR = 202, MINORS_PER_DISK = 16, DISKS_MAX = 16 };

struct attachment {
    uint32_t domain;
    const struct xen_disk *disk;
};

static uint32_t number_of(const struct xen_disk *disk)
{
    return XVD_MAJOR << 8 | disk->index * MINORS_PER_DISK;
}

/* Only what blkback and blkfront read: every key wakes the back end's domain once more. */
static void describe(struct store_writer *writer, const void *context)
{
    const struct attachment *attachment = context;
    const struct xen_disk *disk = attachment->disk;
    struct store_device device = {"vbd", attachment->domain, disk->backend, number_of(disk)};
    store_enter_front(writer, &device);
    store_put(writer, "virtual-device", "%u", device.number);

    store_enter_back(writer, &device);
    store_put(writer, "dev", "xvd%c", 'a' + disk->index);
    store_put(writer, "physical-device", "%x:%x", major(disk->device), minor(disk->device));
    store_put(writer, "mode", disk->writable ? "w" : "r");
}

int xen_attach_disk(struct xen *xen, uint32_t domain, const struct xen_disk *disk, struct err *e)
{
    return store_transact(xen->store, describe, &(struct attachment){domain, disk}, e);
}

int xen_add_disk(struct xen *xen, uint32_t domain, struct xen_disk disk, dev_t *inside, struct err *e)
{
    for (uint32_t first = disk.index;; disk.index++) {
        if (disk.index == DISKS_MAX)
            return err_set(e, ENOSPC, "at most %u block devices can be added to a domain", DISKS_MAX - first);
        if (!store_has_device(xen->store,
                              &(struct store_device){"vbd", domain, disk.backend, number_of(&disk)}))
            break;
    }
    *inside = makedev(XVD_MAJOR, disk.index * MINORS_PER_DISK);
    return xen_attach_disk(xen, domain, &disk, e);
}
