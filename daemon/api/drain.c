/* Drain. */
#include "daemon/drain.h"

#include "daemon/api/api.h"
#include "daemon/xen-log.h"

struct draining {
    struct rpc_call *call;
    struct zoned *zoned;
    struct watch watch;
};

static void answer(struct rpc_call *call, int result, const struct err *failure)
{
    if (result < 0)
        rpc_finish(call, failure);
    else
        rpc_reply_empty(call);
}

static void on_changed(void *owner)
{
    struct draining *draining = owner;
    struct err e, ignored;
    int result = drain_check(draining->zoned, &e);
    if (result == 0 && !rpc_is_cancelled(draining->call))
        return;
    /* The node may be about to go down. */
    xen_log_save(draining->zoned, &ignored);
    answer(draining->call, result, &e);
    LIST_REMOVE(&draining->watch, siblings);
    free(draining);
}

void api_drain(struct rpc_call *call, const void *message, void *service)
{
    static const struct rpc_observer observer = {.cancelled = on_changed};
    const Hedge__V1__DrainRequest *request = message;
    struct zoned *zoned = service;
    struct err e;
    int result = request->undo ? drain_undo(zoned, &e) : drain_begin(zoned, request->grace_ms, &e);
    if (result < 0 || request->undo) {
        answer(call, result, &e);
        return;
    }
    struct draining *draining = xcalloc(1, sizeof *draining);
    *draining = (struct draining){call, zoned, {.changed = on_changed, .owner = draining}};
    LIST_INSERT_HEAD(&zoned->watches, &draining->watch, siblings);
    rpc_observe(call, &observer, draining);
    on_changed(draining);
}
