/* Stop, Kill, Wait and Remove: ask for something, then answer once it is so. */
#include <signal.h>

#include "daemon/api/api.h"
#include "daemon/life.h"
#include "daemon/lookup.h"
#include "daemon/warden-link.h"

enum { SIGNAL_TIMEOUT_MS = 30000 };

struct waiter {
    struct rpc_call *call;
    struct target target;
    struct watch watch;
    bool (*is_done)(const struct target *target);
    bool answers_with_exit;

    /* For Kill. */
    struct connection *to_zone;
    struct timer *deadline;
};

static void waiter_end(struct waiter *waiter, const struct err *failure)
{
    Hedge__V1__Empty empty = HEDGE__V1__EMPTY__INIT;
    if (failure)
        rpc_finish(waiter->call, failure);
    else if (waiter->answers_with_exit)
        rpc_reply(waiter->call, waiter->target.container->info->exit);
    else
        rpc_reply(waiter->call, &empty);
    connection_close(&waiter->to_zone);
    timer_cancel(&waiter->deadline);
    if (waiter->target.container)
        container_unref(waiter->target.container);
    zone_unwatch(waiter->target.zone, &waiter->watch);
    free(waiter);
}

static void on_changed(void *owner)
{
    struct waiter *waiter = owner;
    if (waiter->is_done(&waiter->target))
        waiter_end(waiter, NULL);
    else if (waiter->target.zone->stuck.code)
        waiter_end(waiter, &waiter->target.zone->stuck);
}

static void on_cancelled(void *owner)
{
    static const struct err cancelled = {ECANCELED, "cancelled"};
    waiter_end(owner, &cancelled);
}

static struct waiter *wait_until(struct rpc_call *call, struct target target,
                                 bool (*is_done)(const struct target *target))
{
    static const struct rpc_observer observer = {.cancelled = on_cancelled};
    struct waiter *waiter = xcalloc(1, sizeof *waiter);
    *waiter = (struct waiter){.call = call, .target = target, .is_done = is_done};
    if (target.container)
        container_ref(target.container);
    zone_watch(target.zone, &waiter->watch, on_changed, waiter);
    rpc_observe(call, &observer, waiter);
    zone_changed(target.zone);
    return waiter;
}

static bool has_stopped(const struct target *target)
{
    return target->container ? container_has_exited(target->container)
                             : target->zone->info->state == ZONE_STATE(STOPPED);
}

static bool is_gone(const struct target *target)
{
    return target->container ? target->container->gone : target->zone->gone;
}

void api_stop(struct rpc_call *call, const void *message, void *service)
{
    const Hedge__V1__StopRequest *request = message;
    struct target target;
    struct err e;
    if (lookup_target(service, request->target, &target, &e) < 0) {
        rpc_finish(call, &e);
        return;
    }
    if (target.zone->info->state == ZONE_STATE(STARTING))
        zone_stop(target.zone, "it was stopped while it was starting");
    struct container *container = NULL;
    TAILQ_FOREACH (container, &target.zone->containers, siblings) {
        if (target.container && container != target.container)
            continue;
        if (container->info->state == CONTAINER_STATE(STARTING))
            container_remove(container);
        else
            container_stop(container, request->grace_ms);
    }
    target.zone->closed |= !target.container;
    wait_until(call, target, has_stopped);
}

void api_wait(struct rpc_call *call, const void *message, void *service)
{
    struct err e;
    struct container *container = lookup_container(service, ((const Hedge__V1__Target *)message)->target, &e);
    if (container)
        wait_until(call, (struct target){container->zone, container}, has_stopped)->answers_with_exit = true;
    else
        rpc_finish(call, &e);
}

static bool is_at_work(const struct target *target)
{
    const struct container *container = NULL;
    TAILQ_FOREACH (container, &target->zone->containers, siblings)
        if ((!target->container || container == target->container) && !container_has_exited(container))
            return target->zone->info->state < ZONE_STATE(STOPPING);
    return false;
}

void api_remove(struct rpc_call *call, const void *message, void *service)
{
    const Hedge__V1__RemoveRequest *request = message;
    struct target target;
    struct err e;
    if (lookup_target(service, request->target, &target, &e) < 0) {
        rpc_finish(call, &e);
        return;
    }
    if (!request->force && is_at_work(&target)) {
        rpc_refuse(call, EBUSY, "%.200s is running: stop it first, or force its removal", request->target);
        return;
    }
    if (target.container)
        container_remove(target.container);
    else
        zone_remove(target.zone);
    wait_until(call, target, is_gone);
}

static void fail_signal(struct waiter *waiter, int code, const char *why)
{
    struct err e;
    err_record(&e, code, "signal %s: %s", waiter->target.zone->info->name, why);
    waiter_end(waiter, &e);
}

static void on_signal_answer(void *owner, const void *message)
{
    const Hedge__Idm__FromZone *answer = warden_answer(message);
    if (answer->kind_case == FROM_ZONE(FAILURE))
        fail_signal(owner, EIO, answer->failure->text);
    else
        waiter_end(owner, NULL);
}

static void on_signal_lost(void *owner)
{
    struct waiter *waiter = owner;
    if (zone_is_live(waiter->target.zone))
        fail_signal(waiter, EIO, "the zone's warden ended before the zone had answered");
    else
        waiter_end(waiter, NULL);
}

static void on_signal_deadline(void *owner)
{
    fail_signal(owner, ETIMEDOUT, "the zone does not answer");
}

static void send_signal(struct waiter *waiter, uint32_t number)
{
    static const struct connection_observer observer = {.received = on_signal_answer, .lost = on_signal_lost};
    struct zone *zone = waiter->target.zone;
    Hedge__Idm__SignalContainer signal = HEDGE__IDM__SIGNAL_CONTAINER__INIT;
    signal.container = waiter->target.container->number;
    signal.signal = number;
    struct err e;
    timer_set(&waiter->deadline, zone->zoned->loop, SIGNAL_TIMEOUT_MS, on_signal_deadline, waiter);
    waiter->to_zone = warden_call(zone, to_zone(SIGNAL, .signal = &signal), &observer, waiter, &e);
    if (!waiter->to_zone)
        waiter_end(waiter, &e);
}

void api_kill(struct rpc_call *call, const void *message, void *service)
{
    const Hedge__V1__KillRequest *request = message;
    if (request->signal == 0 || request->signal >= NSIG) {
        rpc_refuse(call, EINVAL, "%u is not a signal", request->signal);
        return;
    }
    struct err e;
    struct container *container = lookup_container(service, request->target, &e);
    /* SIGKILL needs no answer: a zone that ignores it is destroyed. */
    bool certain = container && request->signal == SIGKILL && container->step == STEP_STARTED;
    if (!container || (!certain && container_check_running(container, &e) < 0)) {
        rpc_finish(call, &e);
        return;
    }
    struct waiter *waiter = wait_until(call, (struct target){container->zone, container}, has_stopped);
    if (certain)
        container_stop(container, 0);
    else
        send_signal(waiter, request->signal);
}
