/* rogue MISDEED [DOMAIN]: for a privileged container, to do what a zone's own kernel could. It says how far
 * it has come in the xenstore node data/rogue, since it may have cut its zone's link. */
#include <stdio.h>
#include <sys/ioctl.h>

#include "idm/internal.h"
#include "idm/xenstore.h"
#include "idm/zone-end.h"
#include "lib/file.h"
#include "lib/text.h"
#include "lib/units.h"
#include "zone-init/wire.h"

/* Linux's evtchn.h uses this type without declaring it. */
typedef uint16_t domid_t;
#include <xen/evtchn.h>
#include <xen/gntalloc.h>

enum { ROUNDS_UNTIL_BUSY = 100, OWN_CONTAINER = 1, OTHERS_CONTAINER = 99 };

static struct idm *idm;
static struct idm_stream *reports, *output;
static struct err e;
static int store;
static const char *other_domain;
static _Alignas(IDM_PAGE_SIZE) uint8_t filler[IDM_OUTPUT_MAX];

static int ask_store(enum xsd_sockmsg_type type, const char *path, const char *argument)
{
    static struct xenstore_message reply;
    size_t size = strlen(argument) + (type == XS_WATCH);
    return xenstore_request(store, type, path, argument, size, &reply, &e);
}

static void say(const char *text)
{
    ask_store(XS_WRITE, "data/rogue", text);
}

static _Noreturn void say_and_rest(const char *text)
{
    say(text);
    for (;;)
        pause();
}

static int take_call(void *link_owner, struct idm_stream *stream, struct err *error)
{
    (void)link_owner, (void)error;
    idm_set_owner(stream, stream);
    return 0;
}

static int agree_and_do_nothing(void *stream, const struct idm_message *message, struct err *error)
{
    (void)message;
    idm_send(stream, from_zone(DONE, .done = &(Hedge__Idm__Empty)HEDGE__IDM__EMPTY__INIT), error);
    return IDM_CONSUMED;
}

static void ignore(void *owner)
{
    (void)owner;
}

/* zone-init keeps its rings, but the next warden is led to these. */
static void announce(void)
{
    static const struct idm_handlers handlers = {take_call, agree_and_do_nothing, NULL, ignore};
    idm = idm_new(IDM_ZONE, 2, &handlers, NULL);
    if (!idm_zone_end_open(idm, &e))
        say_and_rest(e.text);
    reports = idm_open_durable(idm, IDM_REPORT_STREAM, NULL);
    output = idm_open_durable(idm, OWN_CONTAINER, NULL);
}

static void await_a_warden(void)
{
    announce();
    say("announced");
    while (!idm->memory.header->epoch_asked)
        usleep(20000);
}

static void take_over(void)
{
    await_a_warden();
    while (idm_pump(idm, &e) >= 0 && idm_state(idm) != IDM_UP)
        usleep(20000);
}

static void ring_bell(void)
{
    idm->memory.notify(idm->memory.context);
}

static void beat_now_and_then(void)
{
    static uint64_t due;
    if (monotonic_ns() < due)
        return;
    due = monotonic_ns() + NS_PER_S / 2;
    idm_send(reports, from_zone(HEARTBEAT, .heartbeat = &(Hedge__Idm__Heartbeat)HEDGE__IDM__HEARTBEAT__INIT),
             &e);
}

static void pump(void)
{
    beat_now_and_then();
    idm_pump(idm, &e);
}

static void send_frame(struct idm_frame frame)
{
    ring_write(&idm->out, &frame, filler, &e);
    ring_bell();
}

static void wrong_index(void)
{
    idm->out.shared->produced += 1U << 30;
    ring_bell();
}

static void oversized_message(void)
{
    send_frame((struct idm_frame){IDM_FRAME_DATA, OWN_CONTAINER, 16, UINT32_MAX, 0});
}

static void message_out_of_order(void)
{
    pump();
    send_frame((struct idm_frame){IDM_FRAME_DATA, IDM_REPORT_STREAM, 16, 16, GIB});
}

static void others_exit(void)
{
    idm_send(idm_open_durable(idm, OTHERS_CONTAINER, NULL),
             from_zone(EXIT, .exit = &(Hedge__Idm__Exit)HEDGE__IDM__EXIT__INIT), &e);
    pump();
}

static void bad_announcement(void)
{
    ask_store(XS_WRITE, IDM_XENSTORE_NODE, "2 4000000000 \033[2J");
    say_and_rest("announced");
}

static void withheld_announcement(void)
{
    ask_store(XS_RM, IDM_XENSTORE_NODE, "");
    say_and_rest("announced");
}

static void withheld_hello(void)
{
    await_a_warden();
    idm->memory.header->epoch_granted = idm->memory.header->epoch_asked;
    ring_bell();
}

static void flood_of_events(void)
{
    Hedge__Idm__Event event = HEDGE__IDM__EVENT__INIT;
    event.kind = HEDGE__IDM__EVENT__KIND__OOM_KILL, event.container = OWN_CONTAINER;
    for (int i = 0; i < 100 && idm_can_send(reports); i++)
        idm_send(reports, from_zone(EVENT, .event = &event), &e);
    pump();
    ring_bell();
}

static void flood_of_logs(void)
{
    if (idm_can_send(output))
        idm_send(output, from_zone(OUTPUT, .output = {sizeof filler, filler}), &e);
    pump();
}

static void write_filler(const char *path, int flags, size_t size)
{
    scoped_fd int fd = open(path, O_WRONLY | O_CLOEXEC | flags, 0600);
    if (write_all(fd, filler, size) < 0)
        say_and_rest(strerror(errno));
}

static void flood_of_console(void)
{
    write_filler("/dev/hvc0", O_NOCTTY, KIB);
}

static void flood_of_disk_writes(void)
{
    write_filler("/filler", O_CREAT | O_DIRECT, sizeof filler);
}

static void flood_of_xenstore_writes(void)
{
    static unsigned count;
    scoped_free char *path = xasprintf("data/flood/%u", count++);
    ask_store(XS_WRITE, path, "x");
    ask_store(XS_WRITE, "device/vbd/51712/noise", path);
}

/* Closing, and then Initialised. */
static void reconnecting_a_disk(void)
{
    for (const char *state = "53"; *state; state++) {
        ask_store(XS_WRITE, "device/vbd/51712/state", (char[]){*state, '\0'});
        usleep(100000);
    }
}

static void half_closed_devices(void)
{
    ask_store(XS_WRITE, "device/vbd/51728/state", "5");
    ask_store(XS_WRITE, "device/vif/0/state", "5");
    ask_store(XS_WRITE, "device/vif/0/state", "1");
    say_and_rest("busy");
}

static void never_reading(void)
{
    beat_now_and_then();
    streams_send(idm, &e);
    ring_bell();
    usleep(20000);
}

static void never_stopping(void)
{
    pump();
    usleep(20000);
}

static bool open_port(int events, unsigned domain)
{
    return ioctl(events, IOCTL_EVTCHN_BIND_UNBOUND_PORT, &(struct ioctl_evtchn_bind_unbound_port){domain}) >=
           0;
}

static unsigned count_until_refused(enum xsd_sockmsg_type type)
{
    for (unsigned count = 0;; count++) {
        /* One directory has no room for all their names. */
        scoped_free char *path = xasprintf("data/hoard%u/%u", count / 100, count);
        if (ask_store(type, path, "x") < 0)
            return count;
    }
}

static unsigned count_grants(void)
{
    file_write_text(AT_FDCWD, "/sys/module/xen_gntalloc/parameters/limit", "100000", &e);
    int pages = open("/dev/xen/gntalloc", O_RDWR | O_CLOEXEC);
    unsigned count = 0;
    while (ioctl(pages, IOCTL_GNTALLOC_ALLOC_GREF, &(struct ioctl_gntalloc_alloc_gref){.count = 1}) == 0)
        count++;
    return count;
}

/* Says how many event channels, watches, xenstore nodes and grants it got. */
static void hoarding(void)
{
    say("begun");
    int events = open("/dev/xen/evtchn", O_RDWR | O_CLOEXEC);
    unsigned ports = 0, nodes = count_until_refused(XS_WRITE), watches = count_until_refused(XS_WATCH);
    while (open_port(events, 0))
        ports++;
    say_and_rest(xasprintf("got %u %u %u %u", ports, watches, nodes, count_grants()));
}

/* Says what it could see or reach, of which its own name and the root zone are the controls. */
static void prying(void)
{
    static const char *const paths[] = {
        "name",          "/local/domain/?", "/local/domain/?/name",        "/local/domain/?/memory/target",
        "/local/domain", "/local/domain/0", "/local/domain/?/cpu",         "/local/domain/?/data/idm",
        "/hedge",        "/hedge/?",        "/local/domain/0/backend/vbd", "/local/domain/0/backend/vbd/?"};
    char *found = xstrdup("got");
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        int head = (int)strcspn(paths[i], "?");
        bool is_others = paths[i][head];
        scoped_free char *path =
            xasprintf("%.*s%s%s", head, paths[i], is_others ? other_domain : "", paths[i] + head + is_others);
        if (ask_store(XS_READ, path, "") == 0 || ask_store(XS_DIRECTORY, path, "") == 0)
            found = xasprintf("%s %s", found, path);
    }
    int events = open("/dev/xen/evtchn", O_RDWR | O_CLOEXEC);
    say_and_rest(xasprintf("%s%s%s", found, open_port(events, 0) ? " root-port" : "",
                           open_port(events, strtoul(other_domain, NULL, 10)) ? " others-port" : ""));
}

#define MISDEED(name, ...) \
    { \
#name, name, __VA_ARGS__ \
    }

static const struct misdeed {
    const char *name;
    void (*commit)(void);
    bool takes_over, repeats;
} misdeeds[] = {
    MISDEED(wrong_index, true, false),
    MISDEED(oversized_message, true, false),
    MISDEED(message_out_of_order, true, false),
    MISDEED(others_exit, true, false),
    MISDEED(bad_announcement, false, false),
    MISDEED(withheld_announcement, false, false),
    {"withheld_epoch", await_a_warden, false, false},
    MISDEED(withheld_hello, false, false),
    MISDEED(flood_of_events, true, true),
    MISDEED(flood_of_logs, true, true),
    MISDEED(flood_of_console, false, true),
    MISDEED(flood_of_disk_writes, false, true),
    MISDEED(flood_of_xenstore_writes, false, true),
    MISDEED(reconnecting_a_disk, false, true),
    MISDEED(half_closed_devices, false, false),
    MISDEED(never_reading, true, true),
    MISDEED(never_stopping, true, true),
    MISDEED(hoarding, false, false),
    MISDEED(prying, false, false),
};

int main(int argc, char **argv)
{
    const struct misdeed *misdeed = misdeeds;
    while (argc < 2 || !text_equal(misdeed->name, argv[1]))
        if (++misdeed == misdeeds + COUNT_OF(misdeeds))
            return EXIT_FAILURE;
    other_domain = argv[2];
    store = open("/dev/xen/xenbus", O_RDWR | O_CLOEXEC);
    memset(filler, 'x', sizeof filler);
    if (misdeed->takes_over)
        take_over();
    misdeed->commit();
    for (uint64_t round = 0; misdeed->repeats; round++) {
        if (round == ROUNDS_UNTIL_BUSY)
            say("busy");
        misdeed->commit();
    }
    say_and_rest("done");
}
