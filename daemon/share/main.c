/* zone-share: the file server of one volume of one zone. zoned starts it as root, with a connection on
 * descriptor 3 that speaks proto/share.proto. docs/sharing.md. */
#include <signal.h>
#include <sys/mman.h>
#include <xenevtchn.h>
#include <xengnttab.h>

#include "daemon/share/confine.h"
#include "daemon/share/refusals.h"
#include "daemon/share/server.h"
#include "daemon/share/view.h"
#include "lib/framed-wait.h"
#include "lib/log.h"
#include "lib/message.h"

enum { ZONED_FD = 3, ORDER_SIZE_MAX = 1024 * 1024, FOR_EVER = INT32_MAX };

static xengnttab_handle *grants; /* reaches every zone's pages, until it is closed */
static xenevtchn_handle *events;
static evtchn_port_t port;

static void ring_bell(void)
{
    xenevtchn_notify(events, port);
}

static void wait_for_bell(int timeout_ms)
{
    share_wait_for_event(xenevtchn_fd(events), timeout_ms);
}

static struct share_ring ring = {.ring_bell = ring_bell, .wait_for_bell = wait_for_bell};

static int open_xen(uint32_t domain, struct err *e)
{
    if (!(grants = xengnttab_open(NULL, 0)))
        return err_sys(e, "open /dev/xen/gntdev");
    if (!(events = xenevtchn_open(NULL, 0)))
        return err_sys(e, "open /dev/xen/evtchn");
    if (xenevtchn_restrict(events, (domid_t)domain) < 0)
        return err_sys(e, "restrict event channels to domain %u", domain);
    return 0;
}

static int attach(uint32_t domain, const Hedge__Share__Pages *pages, struct err *e)
{
    const int access = PROT_READ | PROT_WRITE;
    if (!(ring.header = xengnttab_map_grant_ref(grants, domain, pages->header_grant, access)))
        return err_sys(e, "map the first page of the zone's ring");
    if (ring.header->version != SHARE_VERSION)
        return err_set(e, EPROTO, "the zone's ring is not of version %d: restart the zone", SHARE_VERSION);
    uint32_t body_grants[SHARE_BODY_PAGES];
    memcpy(body_grants, ring.header->grants, sizeof body_grants);
    if (!(ring.body = xengnttab_map_domain_grant_refs(grants, SHARE_BODY_PAGES, domain, body_grants, access)))
        return err_sys(e, "map the zone's ring");
    xengnttab_close(pointer_take(grants));
    xenevtchn_port_or_error_t bound = xenevtchn_bind_interdomain(events, domain, pages->port);
    if (bound < 0)
        return err_sys(e, "bind port %u of domain %u", pages->port, domain);
    port = (evtchn_port_t)bound;
    return 0;
}

static int tell(struct framed *zoned, const Hedge__Share__Answer *answer, struct err *e)
{
    return framed_send_wait(zoned, answer, FOR_EVER, e);
}

#define ANSWER(kind, ...) \
    (&(Hedge__Share__Answer){PROTOBUF_C_MESSAGE_INIT(&hedge__share__answer__descriptor), \
                             .kind_case = HEDGE__SHARE__ANSWER__KIND_##kind, __VA_ARGS__})

/* Returns 1 if there is something to serve. */
static int start(struct framed *zoned, const Hedge__Share__Order *order, struct err *e)
{
    Hedge__Share__Opened opened = HEDGE__SHARE__OPENED__INIT;
    if (refusals_open(e) < 0 || (!order->only_device && open_xen(order->domain, e) < 0) ||
        view_enter(order, &opened, e) < 0 || tell(zoned, ANSWER(OPENED, .opened = &opened), e) < 0)
        return -1;
    if (opened.kind != HEDGE__SHARE__OPENED__KIND__DIRECTORY &&
        opened.kind != HEDGE__SHARE__OPENED__KIND__FILE)
        return 0;
    /* While the zone prepares its pages. */
    if (share_confine_privileges(e) < 0 || server_open(VIEW_PATH, &ring, e) < 0)
        return -1;
    scoped_message Hedge__Share__Pages *pages =
        framed_receive_wait(zoned, &hedge__share__pages__descriptor, FOR_EVER, e);
    Hedge__Share__Serving serving = HEDGE__SHARE__SERVING__INIT;
    if (!pages || attach(order->domain, pages, e) < 0 || share_confine_system_calls(e) < 0 ||
        tell(zoned, ANSWER(SERVING, .serving = &serving), e) < 0)
        return -1;
    return 1;
}

int main(void)
{
    closefrom(ZONED_FD + 1);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    struct err e = {0};
    struct framed zoned = framed_make(ZONED_FD, ORDER_SIZE_MAX);
    scoped_message Hedge__Share__Order *order =
        framed_receive_wait(&zoned, &hedge__share__order__descriptor, FOR_EVER, &e);
    if (!order) {
        log_error("zoned starts this program, and sends it an order: %s", e.text);
        return 2;
    }
    int started = start(&zoned, order, &e);
    if (started < 0) {
        Hedge__Share__Failure failure = HEDGE__SHARE__FAILURE__INIT;
        failure.code = e.code;
        failure.text = e.text;
        tell(&zoned, ANSWER(FAILURE, .failure = &failure), &(struct err){0});
    }
    framed_close(&zoned);
    if (started <= 0)
        return started < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
    server_run(&e);
    log_error("domain %u broke the protocol of its volume %s: %s", order->domain, order->source, e.text);
    return EXIT_FAILURE;
}
