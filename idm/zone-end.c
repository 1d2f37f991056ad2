#include "idm/zone-end.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "idm/wire.h"
#include "idm/xenstore.h"

/* Linux's evtchn.h uses this type without declaring it. */
typedef uint16_t domid_t;
#include <xen/evtchn.h>
#include <xen/gntalloc.h>

enum { ROOT_ZONE = 0, SHARED_PAGES = 1 + IDM_RING_PAGES, SHARED_SIZE = SHARED_PAGES * IDM_PAGE_SIZE };

struct idm_zone_end {
    int events;
    uint32_t port, header_grant;
    void *pages;
};

static int open_device(const char *path, int flags, struct err *e)
{
    int fd = open(path, O_RDWR | O_CLOEXEC | flags);
    return fd < 0 ? err_sys(e, "open %s", path) : fd;
}

int zone_end_grant(uint32_t *grants, uint32_t count, struct err *e)
{
    scoped_fd int fd = open_device("/dev/xen/gntalloc", 0, e);
    if (fd < 0)
        return -1;
    size_t size = count * sizeof *grants;
    scoped_free struct ioctl_gntalloc_alloc_gref *request = xcalloc(1, sizeof *request + size);
    request->domid = ROOT_ZONE;
    request->flags = GNTALLOC_FLAG_WRITABLE;
    request->count = count;
    if (ioctl(fd, IOCTL_GNTALLOC_ALLOC_GREF, request) < 0)
        return err_sys(e, "grant %u pages", count);
    memcpy(grants, (char *)request + offsetof(struct ioctl_gntalloc_alloc_gref, gref_ids), size);
    return fd_take(&fd);
}

int zone_end_open_port(int flags, uint32_t *port, struct err *e)
{
    scoped_fd int events = open_device("/dev/xen/evtchn", flags, e);
    if (events < 0)
        return -1;
    struct ioctl_evtchn_bind_unbound_port request = {.remote_domain = ROOT_ZONE};
    int bound = ioctl(events, IOCTL_EVTCHN_BIND_UNBOUND_PORT, &request);
    if (bound < 0)
        return err_sys(e, "allocate an event channel");
    *port = (uint32_t)bound;
    return fd_take(&events);
}

void zone_end_notify(int events, uint32_t port)
{
    ioctl(events, IOCTL_EVTCHN_NOTIFY, &(struct ioctl_evtchn_notify){.port = port});
}

/* The mapping alone keeps the pages granted. */
static int share_pages(struct idm_zone_end *end, struct err *e)
{
    uint32_t grants[SHARED_PAGES];
    scoped_fd int fd = zone_end_grant(grants, SHARED_PAGES, e);
    if (fd < 0)
        return -1;
    void *pages = mmap(NULL, SHARED_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (pages == MAP_FAILED)
        return err_sys(e, "map the granted pages");
    end->pages = pages;
    if (madvise(pages, SHARED_SIZE, MADV_DONTFORK) < 0)
        return err_sys(e, "keep the granted pages from children");
    struct idm_header *header = pages;
    end->header_grant = grants[0];
    memcpy(header->grants, grants + 1, sizeof header->grants);
    return 0;
}

/* While no warden is bound, Xen drops the event; the next warden looks without being told. */
static void notify(void *context)
{
    const struct idm_zone_end *end = context;
    zone_end_notify(end->events, end->port);
}

static int announce(const struct idm_zone_end *end, struct err *e)
{
    scoped_fd int fd = open_device("/dev/xen/xenbus", 0, e);
    if (fd < 0)
        return -1;
    char value[40];
    int size = snprintf(value, sizeof value, "%d %u %u", IDM_LAYOUT_VERSION, end->header_grant, end->port);
    struct xenstore_message reply;
    return xenstore_request(fd, XS_WRITE, IDM_XENSTORE_NODE, value, (size_t)size, &reply, e);
}

struct idm_zone_end *idm_zone_end_open(struct idm *link, struct err *e)
{
    struct idm_zone_end *end = xcalloc(1, sizeof *end);
    end->events = -1;
    if (share_pages(end, e) == 0 && (end->events = zone_end_open_port(O_NONBLOCK, &end->port, e)) >= 0) {
        idm_attach(link,
                   &(struct idm_memory){end->pages, (uint8_t *)end->pages + IDM_PAGE_SIZE, notify, end});
        if (announce(end, e) == 0)
            return end;
    }
    idm_zone_end_close(end);
    err_prepend(e, "set up IDM");
    return NULL;
}

int idm_zone_end_fd(const struct idm_zone_end *end)
{
    return end->events;
}

/* The port stays masked from its delivery until it is written back. */
void idm_zone_end_clear(struct idm_zone_end *end)
{
    uint32_t port;
    if (read(end->events, &port, sizeof port) == sizeof port)
        (void)!write(end->events, &port, sizeof port);
}

void idm_zone_end_close(struct idm_zone_end *end)
{
    if (!end)
        return;
    fd_close(&end->events);
    if (end->pages)
        munmap(end->pages, SHARED_SIZE);
    free(end);
}
