/* Linux's blkback lets go of a disk in the one thread that serves all domains' devices, and would hang there
 * with it. So a domain keeps its added disks until they are idle. */
#include <poll.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "lib/file.h"
#include "tools/xen/internal.h"

enum { PAUSE_MS = 10, PAUSES_MAX = 3000 };

static bool is_idle(dev_t device)
{
    struct err ignored; /* it is gone, or counts nothing */
    scoped_free char *path = xasprintf("/sys/dev/block/%u:%u/inflight", major(device), minor(device));
    scoped_free char *counts = file_read(AT_FDCWD, path, KIB, NULL, &ignored);
    return !counts || !strpbrk(counts, "123456789");
}

int disks_wait_idle(struct xs_handle *store, uint32_t domain, uint32_t *added, struct err *e)
{
    *added = 0;
    struct xen_disk disk = {.index = XEN_FIRST_ADDED_DISK};
    for (; disk.index < XEN_DISKS_MAX && disk_look_up(store, domain, &disk); disk.index++, ++*added)
        /* Twice running, since the back end may be between two requests. */
        for (int pauses = 0, idle = 0; (idle = is_idle(disk.device) ? idle + 1 : 0) < 2; pauses++) {
            if (pauses == PAUSES_MAX)
                return err_set(e, ETIMEDOUT, "the block device %u:%u does not finish its requests",
                               major(disk.device), minor(disk.device));
            poll(NULL, 0, PAUSE_MS);
        }
    return 0;
}

int xen_await_idle_disks(struct xen *xen, uint32_t domain, struct err *e)
{
    return disks_wait_idle(xen->store, domain, &(uint32_t){0}, e);
}

int disks_wait_released(uint32_t domain, uint32_t added, struct err *e)
{
    for (uint32_t index = XEN_FIRST_ADDED_DISK; index < XEN_FIRST_ADDED_DISK + added; index++) {
        scoped_free char *path =
            xasprintf("/sys/bus/xen-backend/devices/vbd-%u-%u", domain, disk_number(index));
        for (int pauses = 0; access(path, F_OK) == 0; pauses++) {
            if (pauses == PAUSES_MAX)
                return err_set(e, ETIMEDOUT, "blkback does not let go of a disk of domain %u", domain);
            poll(NULL, 0, PAUSE_MS);
        }
    }
    return 0;
}
