/* One call on IDM. Like zone-init and the warden, each end sleeps in epoll, sends from its handlers, and
 * unmasks its port last. */
#include <malloc.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <xenevtchn.h>
#include <xengnttab.h>
#include <xenstore.h>

#include "bench/channel/channel.h"
#include "daemon/warden/announcement.h"
#include "idm/zone-end.h"
#include "lib/units.h"

static struct {
    struct idm *link;
    struct idm_stream *call;
    int events, poller;
    struct trial trial; /* what is left of it */
    uint32_t unsent, awaited;
    union {
        struct order order;
        uint8_t bytes[MESSAGE_MAX];
    } message;
} end;

static void send_while_possible(void *owner)
{
    (void)owner;
    struct err never;
    end.message.order = end.trial.order;
    while (end.unsent && idm_can_send(end.call)) {
        end.message.order.replies = --end.unsent ? 0 : end.trial.order.replies;
        idm_send_bytes(end.call, &end.message, end.trial.order.size, &never);
    }
}

static int take_call(void *owner, struct idm_stream *stream, struct err *e)
{
    (void)owner, (void)e;
    end.call = stream;
    return 0;
}

static int take_request(void *owner, const struct idm_message *message, struct err *e)
{
    (void)e;
    struct order order;
    memcpy(&order, message->untrusted_data, sizeof order);
    end.unsent += order.replies;
    end.trial.order.size = order.reply_size;
    send_while_possible(owner);
    return IDM_CONSUMED;
}

static void begin_round(void)
{
    end.trial.rounds--;
    end.unsent = end.trial.requests;
    end.awaited = end.trial.order.replies;
    send_while_possible(NULL);
}

static int take_reply(void *owner, const struct idm_message *message, struct err *e)
{
    (void)owner, (void)message, (void)e;
    if (--end.awaited == 0 && end.trial.rounds)
        begin_round();
    return IDM_CONSUMED;
}

static void lose_call(void *owner)
{
    (void)owner;
    abort();
}

static int watch_events(int events, struct err *e)
{
    mallopt(M_TRIM_THRESHOLD, MIB); /* as both do */
    end.events = events;
    end.poller = epoll_create1(EPOLL_CLOEXEC);
    if (epoll_ctl(end.poller, EPOLL_CTL_ADD, events, &(struct epoll_event){.events = EPOLLIN}) < 0)
        return err_sys(e, "watch the event channel");
    return 0;
}

static int pump_while_awaiting(struct err *e)
{
    for (bool rung = false;;) {
        int more = idm_pump(end.link, e);
        uint32_t port;
        if (rung && read(end.events, &port, sizeof port) == sizeof port)
            (void)!write(end.events, &port, sizeof port);
        if (more < 0 || (!more && !end.awaited))
            return more;
        rung = epoll_wait(end.poller, &(struct epoll_event){0}, 1, more ? 0 : -1) == 1;
    }
}

static int serve(struct err *e)
{
    static const struct idm_handlers handlers = {take_call, take_request, send_while_possible, lose_call};
    end.link = idm_new(IDM_ZONE, 1, &handlers, NULL);
    end.awaited = 1;
    struct idm_zone_end *zone_end = idm_zone_end_open(end.link, e);
    return zone_end && watch_events(idm_zone_end_fd(zone_end), e) == 0 ? pump_while_awaiting(e) : -1;
}

static struct {
    xenevtchn_handle *events;
    xenevtchn_port_or_error_t port;
} peer;

static void notify(void *context)
{
    (void)context;
    xenevtchn_notify(peer.events, (evtchn_port_t)peer.port);
}

static int read_announcement(uint32_t domain, struct announcement *announced, struct err *e)
{
    char path[64];
    snprintf(path, sizeof path, "/local/domain/%u/" IDM_XENSTORE_NODE, domain);
    struct xs_handle *store = xs_open(0);
    unsigned size = 0;
    scoped_free char *text = store ? xs_read(store, XBT_NULL, path, &size) : NULL;
    int result = text ? announcement_parse(text, size, announced, e) : err_sys(e, "read %s", path);
    xs_close(store);
    return result;
}

static int connect_to(uint32_t domain, struct err *e)
{
    static const struct idm_handlers handlers = {take_call, take_reply, send_while_possible, lose_call};
    struct announcement announced;
    struct idm_memory memory = {.notify = notify};
    xengnttab_handle *grants = xengnttab_open(NULL, 0);
    if (!grants || !(peer.events = xenevtchn_open(NULL, 0)))
        return err_sys(e, "open Xen's devices");
    if (read_announcement(domain, &announced, e) < 0)
        return -1;
    int access = PROT_READ | PROT_WRITE;
    if (!(memory.header = xengnttab_map_grant_ref(grants, domain, announced.header_grant, access)) ||
        !(memory.rings = xengnttab_map_domain_grant_refs(grants, IDM_RING_PAGES, domain,
                                                         memory.header->grants, access)) ||
        (peer.port = xenevtchn_bind_interdomain(peer.events, domain, announced.port)) < 0)
        return err_sys(e, "connect to the rings");
    end.link = idm_new(IDM_WARDEN, 1, &handlers, NULL);
    idm_attach(end.link, &memory);
    end.call = idm_open_call(end.link, NULL);
    return watch_events(xenevtchn_fd(peer.events), e);
}

static int run(const struct trial *trial, struct err *e)
{
    end.trial = *trial;
    begin_round();
    return pump_while_awaiting(e);
}

const struct channel idm_channel = {"idm", serve, connect_to, run};
