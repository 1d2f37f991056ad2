#include "daemon/warden/xen.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <xenevtchn.h>
#include <xengnttab.h>

#include "daemon/warden/announcement.h"
#include "daemon/warden/confine.h"
#include "idm/xenstore.h"
#include "lib/log.h"
#include "lib/socket.h"

#define XENSTORED_SOCKET "/run/xenstored/socket"

enum { CONSOLE_GRANT = 0 }; /* GNTTAB_RESERVED_CONSOLE */

struct port {
    xenevtchn_handle *events;
    evtchn_port_t local;
};

struct xen {
    struct warden *warden;
    uint32_t domain;
    char node[64];
    xengnttab_handle *grants; /* reaches every zone's pages; NULL once sealed */
    xenevtchn_handle *events;
    struct port console_port, link_port;
    struct watch events_watch, store_watch;
    bool ports_masked;
};

static int open_handles(struct xen *xen, struct err *e)
{
    if (!(xen->grants = xengnttab_open(NULL, 0)))
        return err_sys(e, "open /dev/xen/gntdev");
    if (!(xen->events = xenevtchn_open(NULL, 0)))
        return err_sys(e, "open /dev/xen/evtchn");
    if (xenevtchn_restrict(xen->events, (domid_t)xen->domain) < 0)
        return err_sys(e, "restrict event channels to domain %u", xen->domain);
    if ((xen->store_watch.fd = socket_connect(XENSTORED_SOCKET, e)) < 0)
        return -1;
    /* xenstored is trusted to answer, and there is nothing to do meanwhile. */
    return fcntl(xen->store_watch.fd, F_SETFL, 0) < 0 ? err_sys(e, "set up xenstored's socket") : 0;
}

struct xen *xen_open(uint32_t domain, struct err *e)
{
    static struct xen xen;
    xen.domain = domain;
    snprintf(xen.node, sizeof xen.node, "/local/domain/%u/" IDM_XENSTORE_NODE, domain);
    return open_handles(&xen, e) < 0 ? NULL : &xen;
}

static void notify(void *context)
{
    const struct port *port = context;
    xenevtchn_notify(port->events, port->local);
}

/* When a warden ends, however it does, Xen leaves the zone's port unbound and ready for the next. */
static int bind_port(struct xen *xen, uint32_t remote, struct port *port, struct err *e)
{
    xenevtchn_port_or_error_t local = xenevtchn_bind_interdomain(xen->events, xen->domain, remote);
    if (local < 0)
        return err_sys(e, "bind port %u of domain %u", remote, xen->domain);
    *port = (struct port){xen->events, (evtchn_port_t)local};
    return 0;
}

static int map_rings(struct xen *xen, const struct xenstore_message *node, struct idm_memory *memory,
                     struct err *e)
{
    struct announcement announced;
    uint32_t grants[IDM_RING_PAGES];
    if (announcement_parse(node->text, node->header.len, &announced, e) < 0)
        return -1;
    memory->header =
        xengnttab_map_grant_ref(xen->grants, xen->domain, announced.header_grant, PROT_READ | PROT_WRITE);
    if (!memory->header)
        return err_sys(e, "map the IDM header");
    if (announcement_read_grants(memory->header, grants, e) < 0)
        return -1;
    memory->rings = xengnttab_map_domain_grant_refs(xen->grants, IDM_RING_PAGES, xen->domain, grants,
                                                    PROT_READ | PROT_WRITE);
    if (!memory->rings)
        return err_sys(e, "map the IDM rings");
    memory->notify = notify;
    memory->context = &xen->link_port;
    return bind_port(xen, announced.port, &xen->link_port, e);
}

/* The mappings stay. Closing the socket also ends its watch in xenstored and in the loop. */
static void seal(struct xen *xen)
{
    struct err e;
    xengnttab_close(pointer_take(xen->grants));
    fd_close(&xen->store_watch.fd);
    if (confine_system_calls(&e) < 0) {
        log_error("zone %s: %s", xen->warden->config.zone, e.text);
        _exit(EXIT_FAILURE);
    }
}

void xen_find_rings(void *context)
{
    struct xen *xen = context;
    if (!xen->grants)
        return;
    struct err e;
    struct xenstore_message node;
    struct idm_memory memory = {0};
    int result = xenstore_read_watched(xen->store_watch.fd, xen->node, &node, &e);
    if (result < 0 && e.code == ENOENT)
        return;
    if (result == 0)
        result = map_rings(xen, &node, &memory, &e);
    seal(xen);
    if (result == 0)
        warden_attach(xen->warden, &memory);
    else
        warden_break(xen->warden, &e);
}

static void store_ready(void *owner, uint32_t events)
{
    (void)events;
    struct xen *xen = owner;
    struct err e;
    struct xenstore_message event;
    if (!xen->grants)
        return;
    if (xenstore_receive(xen->store_watch.fd, &event, &e) == 0) {
        xen_find_rings(xen);
        return;
    }
    seal(xen);
    warden_break(xen->warden, &e);
}

/* The turn goes on to pump the link. */
static void events_ready(void *owner, uint32_t events)
{
    (void)events;
    struct xen *xen = owner;
    xen->ports_masked = true;
    console_drain(xen->warden);
}

/* A port stays masked from its delivery until it is written back, and Xen keeps what comes meanwhile. */
void xen_unmask_ports(struct xen *xen)
{
    if (!xen->ports_masked)
        return;
    xen->ports_masked = false;
    evtchn_port_t ports[2];
    ssize_t size = read(xen->events_watch.fd, ports, sizeof ports);
    if (size > 0)
        (void)!write(xen->events_watch.fd, ports, (size_t)size);
    /* The second may have come after the turn had looked. */
    if (size == sizeof ports) {
        console_drain(xen->warden);
        xen->warden->busy = true;
    }
}

int xen_attach(struct xen *xen, struct warden *w, uint32_t console_port, struct err *e)
{
    xen->warden = w;
    xen->events_watch = (struct watch){xenevtchn_fd(xen->events), EPOLLIN, events_ready, xen};
    xen->store_watch = (struct watch){xen->store_watch.fd, EPOLLIN, store_ready, xen};
    void *page = xengnttab_map_grant_ref(xen->grants, xen->domain, CONSOLE_GRANT, PROT_READ | PROT_WRITE);
    if (!page)
        return err_sys(e, "map the console of domain %u", xen->domain);
    if (bind_port(xen, console_port, &xen->console_port, e) < 0)
        return err_wrap(e, "console");
    console_attach(w, page, notify, &xen->console_port);

    struct xenstore_message reply;
    if (warden_watch(w, &xen->events_watch, e) < 0 || warden_watch(w, &xen->store_watch, e) < 0 ||
        xenstore_request(xen->store_watch.fd, XS_WATCH, xen->node, "idm", sizeof "idm", &reply, e) < 0)
        return -1;
    xen_find_rings(xen);
    return 0;
}
