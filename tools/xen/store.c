#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <xen/io/xenbus.h>

#include "lib/text.h"
#include "lib/units.h"
#include "tools/xen/internal.h"

enum { TRANSACTION_TRIES = 32 };

void store_enter(struct store_writer *writer, uint32_t owner, uint32_t reader, const char *format, ...)
{
    if (writer->result < 0)
        return;
    va_list args;
    va_start(args, format);
    vsnprintf(writer->directory, sizeof writer->directory, format, args);
    va_end(args);
    /* The first entry names the owner, and what everyone who is not listed may do. */
    struct xs_permissions access[] = {{owner, XS_PERM_NONE}, {reader, XS_PERM_READ}};
    if (!xs_mkdir(writer->store, writer->transaction, writer->directory) ||
        !xs_set_permissions(writer->store, writer->transaction, writer->directory, access, COUNT_OF(access)))
        writer->result = err_sys(writer->e, "xenstore: make %s", writer->directory);
}

void store_put(struct store_writer *writer, const char *key, const char *format, ...)
{
    if (writer->result < 0)
        return;
    char path[160], value[160];
    snprintf(path, sizeof path, "%s/%s", writer->directory, key);
    va_list args;
    va_start(args, format);
    vsnprintf(value, sizeof value, format, args);
    va_end(args);
    if (!xs_write(writer->store, writer->transaction, path, value, strlen(value)))
        writer->result = err_sys(writer->e, "xenstore: write %s", path);
}

#define FRONT_PATH "/local/domain/%u/device/%s/%u"
#define BACK_PATH "/local/domain/%u/backend/%s/%u/%u"

void store_enter_front(struct store_writer *writer, const struct store_device *device)
{
    char backend_key[16];
    snprintf(writer->directory, sizeof writer->directory, LEDGER "/%u", device->domain);
    snprintf(backend_key, sizeof backend_key, "%u", device->backend);
    store_put(writer, backend_key, "backend");

    store_enter(writer, device->domain, device->backend, FRONT_PATH, device->domain, device->kind,
                device->number);
    store_put(writer, "backend", BACK_PATH, device->backend, device->kind, device->domain, device->number);
    store_put(writer, "backend-id", "%u", device->backend);
    store_put(writer, "state", "%d", XenbusStateInitialising);
}

void store_enter_back(struct store_writer *writer, const struct store_device *device)
{
    store_enter(writer, device->backend, device->domain, BACK_PATH, device->backend, device->kind,
                device->domain, device->number);
    store_put(writer, "frontend", FRONT_PATH, device->domain, device->kind, device->number);
    store_put(writer, "frontend-id", "%u", device->domain);
    store_put(writer, "online", "1");
    store_put(writer, "state", "%d", XenbusStateInitialising);
}

char *store_read_back(struct xs_handle *store, const struct store_device *device, const char *key)
{
    scoped_free char *path =
        xasprintf(BACK_PATH "/%s", device->backend, device->kind, device->domain, device->number, key);
    return xs_read(store, XBT_NULL, path, &(unsigned){0});
}

bool store_is_connected(struct xs_handle *store, const struct store_device *device)
{
    scoped_free char *state = store_read_back(store, device, "state");
    return state && *state == '0' + XenbusStateConnected;
}

int store_transact(struct xs_handle *store, void (*fill)(struct store_writer *writer, const void *context),
                   const void *context, struct err *e)
{
    for (int tries = 0; tries < TRANSACTION_TRIES; tries++) {
        struct store_writer writer = {.store = store, .transaction = xs_transaction_start(store), .e = e};
        if (writer.transaction == XBT_NULL)
            break;
        fill(&writer, context);
        if (xs_transaction_end(store, writer.transaction, writer.result < 0) || writer.result < 0)
            return writer.result;
        if (errno != EAGAIN)
            break;
    }
    return err_sys(e, "xenstore: transaction");
}

static void store_close(struct xs_handle **store)
{
    xs_close(*store);
}

int store_await(const char *path, bool (*is_so)(const void *context), const void *context,
                uint64_t timeout_ms, struct err *e)
{
    scoped(store_close) struct xs_handle *store = xs_open(0);
    if (!store || !xs_watch(store, path, "awaited"))
        return err_sys(e, "xenstore: watch %s", path);
    uint64_t deadline = monotonic_ns() / NS_PER_MS + timeout_ms;
    for (uint64_t now; (now = monotonic_ns() / NS_PER_MS) < deadline;) {
        poll(&(struct pollfd){xs_fileno(store), POLLIN, 0}, 1, (int)(deadline - now));
        free(xs_check_watch(store));
        if (is_so(context))
            return 0;
    }
    return err_set(e, ETIMEDOUT, "that took more than %g s", (double)timeout_ms / 1000);
}

int store_remove(struct xs_handle *store, struct err *e, const char *format, ...)
{
    char path[160];
    va_list args;
    va_start(args, format);
    vsnprintf(path, sizeof path, format, args);
    va_end(args);
    return xs_rm(store, XBT_NULL, path) || errno == ENOENT ? 0 : err_sys(e, "xenstore: remove %s", path);
}

int store_clear_domain(struct xs_handle *store, uint32_t domain, struct err *e)
{
    static const char *const kinds[] = {"vbd", "vif", "pci"};
    char entry[32];
    snprintf(entry, sizeof entry, LEDGER "/%u", domain);
    unsigned count = 0;
    scoped_free char **backends = xs_directory(store, XBT_NULL, entry, &count);
    for (unsigned i = 0; backends && i < count; i++)
        for (size_t kind = 0; kind < COUNT_OF(kinds); kind++)
            if (store_remove(store, e, "/local/domain/%s/backend/%s/%u", backends[i], kinds[kind], domain) <
                0)
                return -1;
    return store_remove(store, e, "/local/domain/%u", domain);
}

int store_forget_domain(struct xs_handle *store, uint32_t domain, struct err *e)
{
    return store_clear_domain(store, domain, e) < 0 ? -1 : store_remove(store, e, LEDGER "/%u", domain);
}

int store_introduce(struct xs_handle *store, uint32_t domain, uint64_t frame, uint32_t port, struct err *e)
{
    return xs_introduce_domain(store, domain, frame, port) ? 0
                                                           : err_sys(e, "introduce the domain to xenstore");
}
