#include <stdio.h>
#include <string.h>
#include <xen/io/xenbus.h>

#include "tools/xen/internal.h"

#define FIRST_MAC "00:16:3e:00:00:01"
enum { BACK_END_WAIT_MS = 60000 };

struct card {
    struct xen *xen;
    struct store_device device;
    const char *mac;
};

struct xen_interface_name xen_interface_name(uint32_t domain)
{
    struct xen_interface_name name;
    snprintf(name.text, sizeof name.text, "vif%u.0", domain);
    return name;
}

/* netback insists on naming a hot-plug script, and connects only once that is said to have run. */
static void describe(struct store_writer *writer, const void *context)
{
    const struct card *card = context;
    store_enter_front(writer, &card->device);
    store_put(writer, "mac", "%s", card->mac);

    store_enter_back(writer, &card->device);
    store_put(writer, "mac", "%s", card->mac);
    store_put(writer, "handle", "0");
    store_put(writer, "script", "%s", "");
    store_put(writer, "hotplug-status", "connected");
}

static bool is_taken_up(const void *context)
{
    const struct card *card = context;
    scoped_free char *state = store_read_back(card->xen->store, &card->device, "state");
    return state && *state != '0' + XenbusStateInitialising;
}

int xen_attach_interface(struct xen *xen, uint32_t domain, const char *mac, struct err *e)
{
    struct card card = {xen, {.kind = "vif", .domain = domain}, mac ?: FIRST_MAC};
    scoped_free char *path = xasprintf("/local/domain/0/backend/vif/%u/0/state", domain);
    if (store_transact(xen->store, describe, &card, e) < 0)
        return -1;
    /* netback first writes its features, which would bring back the directory of a domain destroyed by then.
     */
    if (store_await(path, is_taken_up, &card, BACK_END_WAIT_MS, e) == 0)
        return 0;
    return e->code != ETIMEDOUT
               ? -1
               : err_set(e, ETIMEDOUT, "nothing serves the network card: is the module xen-netback loaded?");
}

int xen_throttle_interface(struct xen *xen, uint32_t domain, uint64_t bytes_per_second, struct err *e)
{
    enum { PERIODS_IN_A_SECOND = 20 };
    scoped_free char *path = xasprintf("/local/domain/0/backend/vif/%u/0/rate", domain);
    scoped_free char *rate = xasprintf("%ju,%d", (uintmax_t)(bytes_per_second / PERIODS_IN_A_SECOND),
                                       1000000 / PERIODS_IN_A_SECOND);
    bool is_done = bytes_per_second ? xs_write(xen->store, XBT_NULL, path, rate, strlen(rate))
                                    : xs_rm(xen->store, XBT_NULL, path) || errno == ENOENT;
    return is_done ? 0 : err_sys(e, "xenstore: set %s", path);
}

struct disks {
    struct xen *xen;
    uint32_t domain, count;
};

static bool are_connected(const void *context)
{
    const struct disks *disks = context;
    return xen_count_connected_disks(disks->xen, disks->domain, disks->count) == disks->count;
}

bool xen_are_devices_connected(struct xen *xen, uint32_t domain, uint32_t disks)
{
    return are_connected(&(struct disks){xen, domain, disks}) &&
           store_is_connected(xen->store, &(struct store_device){.kind = "vif", .domain = domain});
}

int xen_await_disks(struct xen *xen, uint32_t domain, uint32_t disks, uint64_t timeout_ms, struct err *e)
{
    scoped_free char *path = xasprintf("/local/domain/0/backend/vbd/%u", domain);
    return store_await(path, are_connected, &(struct disks){xen, domain, disks}, timeout_ms, e) < 0
               ? err_wrap(e, "wait for its disks to connect")
               : 0;
}
