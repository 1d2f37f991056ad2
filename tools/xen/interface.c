#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <xen/io/xenbus.h>

#include "tools/xen/internal.h"

#define FIRST_MAC "00:16:3e:00:00:01"
enum { BACK_END_WAIT_MS = 60000 };

struct xen_interface_name xen_interface_name(uint32_t domain)
{
    struct xen_interface_name name;
    snprintf(name.text, sizeof name.text, "vif%u.0", domain);
    return name;
}

/* netback insists on naming a hot-plug script, and connects only once that is said to have run. */
static void describe(struct store_writer *writer, const void *context)
{
    store_enter_front(writer, context);
    store_put(writer, "mac", FIRST_MAC);

    store_enter_back(writer, context);
    store_put(writer, "mac", FIRST_MAC);
    store_put(writer, "handle", "0");
    store_put(writer, "script", "%s", "");
    store_put(writer, "hotplug-status", "connected");
}

static void store_close(struct xs_handle **store)
{
    xs_close(*store);
}

/* netback first writes its features, which would bring back the directory of a domain destroyed by then. */
static int await_back_end(uint32_t domain, struct err *e)
{
    scoped_free char *path = xasprintf("/local/domain/0/backend/vif/%u/0/state", domain);
    scoped(store_close) struct xs_handle *store = xs_open(0);
    if (!store || !xs_watch(store, path, "state"))
        return err_sys(e, "xenstore: watch %s", path);
    while (poll(&(struct pollfd){xs_fileno(store), POLLIN, 0}, 1, BACK_END_WAIT_MS) != 0) {
        free(xs_check_watch(store));
        scoped_free char *state = xs_read(store, XBT_NULL, path, &(unsigned){0});
        if (!state)
            return err_sys(e, "xenstore: read %s", path);
        if (*state != '0' + XenbusStateInitialising)
            return 0;
    }
    return err_set(e, ETIMEDOUT, "nothing serves the network card: is the module xen-netback loaded?");
}

int xen_attach_interface(struct xen *xen, uint32_t domain, struct err *e)
{
    struct store_device device = {.kind = "vif", .domain = domain};
    return store_transact(xen->store, describe, &device, e) < 0 ? -1 : await_back_end(domain, e);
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

static bool is_connected(struct xen *xen, struct store_device device)
{
    scoped_free char *state = store_read_back(xen->store, &device, "state");
    return state && *state == '0' + XenbusStateConnected;
}

bool xen_are_devices_connected(struct xen *xen, uint32_t domain, uint32_t disks)
{
    for (uint32_t index = 0; index < disks; index++)
        if (!is_connected(
                xen, (struct store_device){.kind = "vbd", .domain = domain, .number = disk_number(index)}))
            return false;
    return is_connected(xen, (struct store_device){.kind = "vif", .domain = domain});
}
