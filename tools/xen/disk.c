#include <sys/sysmacros.h>

#include "tools/xen/internal.h"

enum { XVD_MAJOR = 202, MINORS_PER_DISK = 16 };

struct attachment {
    uint32_t domain;
    const struct xen_disk *disk;
};

/* Only what blkback and blkfront read: every key wakes the back end's domain once more. */
static void describe(struct store_writer *writer, const void *context)
{
    const struct attachment *attachment = context;
    const struct xen_disk *disk = attachment->disk;
    struct store_device device = {"vbd", attachment->domain, disk->backend,
                                  XVD_MAJOR << 8 | disk->index * MINORS_PER_DISK};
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
