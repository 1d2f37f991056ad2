/* Follows the disks that this domain's blkback serves. */
#include <stdio.h>

#include "lib/file.h"
#include "lib/text.h"
#include "tools/xen/internal.h"

#define BACK_ENDS "/local/domain/0/backend/vbd"

struct xen_disk_watch {
    struct xs_handle *store;
};

struct xen_disk_watch *xen_watch_disks(int *fd, struct err *e)
{
    struct xen_disk_watch watch = {xs_open(0)};
    if (watch.store && xs_watch(watch.store, BACK_ENDS, "disks") && (*fd = xs_fileno(watch.store)) >= 0)
        return xmemdup(&watch, sizeof watch);
    err_record_errno(e, errno, "xenstore: watch " BACK_ENDS);
    xs_close(watch.store);
    return NULL;
}

void xen_watch_front_ends(struct xen_disk_watch *watch, uint32_t domain, uint32_t count)
{
    for (uint32_t index = 0; index < (count ?: XEN_DISKS_MAX); index++) {
        scoped_free char *path =
            xasprintf("/local/domain/%u/device/vbd/%u/state", domain, disk_number(index));
        (count ? xs_watch : xs_unwatch)(watch->store, path, "disks");
    }
}

uint32_t xen_next_disk_change(struct xen_disk_watch *watch)
{
    for (;;) {
        scoped_free char **event = xs_check_watch(watch->store);
        if (!event)
            return 0;
        const char *path = event[XS_WATCH_PATH];
        const char *rest = text_after(path, BACK_ENDS "/") ?: text_after(path, "/local/domain/");
        if (rest && text_equal(strrchr(rest, '/') ?: "", "/state"))
            return (uint32_t)strtoul(rest, NULL, 10);
    }
}

size_t xen_list_disks(struct xen *xen, uint32_t domain, dev_t devices[XEN_DISKS_MAX])
{
    struct xen_disk disk = {0};
    for (; disk.index < XEN_DISKS_MAX && disk_look_up(xen->store, domain, &disk); disk.index++)
        devices[disk.index] = disk.device;
    return disk.index;
}

size_t xen_count_connected_disks(struct xen *xen, uint32_t domain, size_t among)
{
    size_t count = 0;
    for (uint32_t index = 0; index < among; index++)
        count += store_is_connected(xen->store, &(struct store_device){"vbd", domain, 0, disk_number(index)});
    return count;
}

int xen_visit_disk_threads(uint32_t domain, xen_thread_visitor *visit, void *context, struct err *e)
{
    scoped_free char *threads = file_read(AT_FDCWD, "/proc/2/task/2/children", MIB, NULL, e);
    scoped_free char *prefix = xasprintf("%u.xvd", domain);
    if (!threads)
        return -1;
    for (char *rest = threads, *id; (id = strsep(&rest, " ")) && *id;) {
        struct err ignored; /* it has ended */
        scoped_free char *path = xasprintf("/proc/%s/comm", id);
        scoped_free char *name = file_read(AT_FDCWD, path, KIB, NULL, &ignored);
        if (name && strncmp(name, prefix, strlen(prefix)) == 0 && visit(context, id, e) < 0)
            return -1;
    }
    return 0;
}
