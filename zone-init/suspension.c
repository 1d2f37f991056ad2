#include "zone-init/suspension.h"

#include "idm/wire.h"
#include "idm/xenstore.h"
#include "lib/file.h"
#include "lib/text.h"
#include "zone-init/cgroup.h"
#include "zone-init/console.h"
#include "zone-init/loop.h"

#define XENBUS "/dev/xen/xenbus"
#define CLOCK_SOURCE "/sys/devices/system/clocksource/clocksource0/current_clocksource"

static int watcher = -1;
static bool is_frozen;
static struct xenstore_message reply;

int suspension_open(struct err *e)
{
    if ((watcher = open(XENBUS, O_RDWR | O_CLOEXEC)) < 0)
        return err_sys(e, "open " XENBUS);
    if (xenstore_request(watcher, XS_WATCH, IDM_CONTROL_NODE, "link", sizeof "link", &reply, e) < 0)
        return -1;
    return fcntl(watcher, F_SETFL, O_NONBLOCK) < 0 ? err_sys(e, "set up " XENBUS)
                                                   : loop_watch(watcher, EPOLLIN, e);
}

/* Its grants and its port would mean nothing in the next domain. */
static int close_link(int store, bool freezes, struct idm *link, struct idm_zone_end **end, struct err *e)
{
    if (freezes && cgroups_freeze(true, e) < 0)
        return -1;
    is_frozen |= freezes;
    if (*end) {
        idm_detach(link);
        loop_forget(idm_zone_end_fd(*end));
        idm_zone_end_close(pointer_take(*end));
    }
    return xenstore_request(store, XS_RM, IDM_XENSTORE_NODE, "", 0, &reply, e);
}

static int open_link(struct idm *link, struct idm_zone_end **end, struct err *e)
{
    loop_again();
    return (*end = idm_zone_end_open(link, e)) ? loop_watch(idm_zone_end_fd(*end), EPOLLIN, e) : -1;
}

static int obey(struct idm *link, struct idm_zone_end **end, struct err *e)
{
    scoped_fd int store = open(XENBUS, O_RDWR | O_CLOEXEC);
    if (store < 0)
        return err_sys(e, "open " XENBUS);
    if (xenstore_request(store, XS_READ, IDM_CONTROL_NODE, "", 0, &reply, e) < 0)
        return e->code == ENOENT ? 0 : -1;
    bool freezes = text_equal(reply.text, IDM_CONTROL_CLOSE);
    if (freezes || text_equal(reply.text, IDM_CONTROL_LEAVE))
        return close_link(store, freezes, link, end, e);
    return !*end && text_equal(reply.text, IDM_CONTROL_OPEN) ? open_link(link, end, e) : 0;
}

void suspension_advance(struct idm *link, struct idm_zone_end **end)
{
    if (!loop_ready(watcher))
        return;
    loop_clear(watcher);
    while (read(watcher, &reply, sizeof reply) > 0)
        continue;
    struct err e;
    if (obey(link, end, &e) < 0)
        console_print(e.text);
}

int suspension_end(bool counter_has_changed, struct err *e)
{
    if (counter_has_changed && file_write_text(AT_FDCWD, CLOCK_SOURCE, "xen", e) < 0)
        return -1;
    if (is_frozen && cgroups_freeze(false, e) < 0)
        return -1;
    is_frozen = false;
    return 0;
}
