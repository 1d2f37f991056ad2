#include <stdio.h>
#include <sys/sysmacros.h>
#include <xen/io/xenbus.h>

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
    uint32_t domain = attachment->domain, number = XVD_MAJOR << 8 | disk->index * MINORS_PER_DISK;
    char front[96], back[96], backend_key[32];
    snprintf(front, sizeof front, "/local/domain/%u/device/vbd/%u", domain, number);
    snprintf(back, sizeof back, "/local/domain/%u/backend/vbd/%u/%u", disk->backend, domain, number);

    snprintf(writer->directory, sizeof writer->directory, LEDGER "/%u", domain);
    snprintf(backend_key, sizeof backend_key, "%u", disk->backend);
    store_put(writer, backend_key, "vbd");

    store_enter(writer, domain, disk->backend, "%s", front);
    store_put(writer, "backend", "%s", back);
    store_put(writer, "backend-id", "%u", disk->backend);
    store_put(writer, "virtual-device", "%u", number);
    store_put(writer, "state", "%d", XenbusStateInitialising);

    store_enter(writer, disk->backend, domain, "%s", back);
    store_put(writer, "frontend", "%s", front);
    store_put(writer, "frontend-id", "%u", domain);
    store_put(writer, "dev", "xvd%c", 'a' + disk->index);
    store_put(writer, "physical-device", "%x:%x", major(disk->device), minor(disk->device));
    store_put(writer, "mode", disk->writable ? "w" : "r");
    store_put(writer, "online", "1");
    store_put(writer, "state", "%d", XenbusStateInitialising);
}

int xen_attach_disk(struct xen *xen, uint32_t domain, const struct xen_disk *disk, struct err *e)
{
    return store_transact(xen->store, describe, &(struct attachment){domain, disk}, e);
}
