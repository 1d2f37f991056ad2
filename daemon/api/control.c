/* Stop, Kill, Wait and Remove: ask for something, then answer once it is so. */
#include <signal.h>

#include "daemon/api/question.h"
#include "daemon/life.h"
#include "daemon/lookup.h"
#include "daemon/migration/migration.h"
#include "daemon/quarantine.h"
#include "daemon/restart.h"

struct waiter {
    struct rpc_call *call;
    struct target target;
    struct watch watch;
    bool (*is_done)(const struct target *target);
    bool answers_with_exit;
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
    if (waiter->target.container)
        container_unref(waiter->target.container);
    zone_unwatch(waiter->target.zone, &waiter->watch);
    free(waiter);
}

static void on_changed(void *owner)
{
    struct waiter *waiter = owner;
    struct err e;
    if (waiter->is_done(&waiter->target))
        waiter_end(waiter, NULL);
    else if (!waiter->answers_with_exit && quarantine_check(waiter->target.zone, &e) < 0)
        waiter_end(waiter, &e);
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
    return target->container
               ? container_has_exited(target->container)
               : target->zone->info->state == ZONE_STATE(STOPPED) && !zone_holds_network(target->zone);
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
    if (lookup_target(service, request->target, &target, &e) < 0 || quarantine_check(target.zone, &e) < 0) {
        rpc_finish(call, &e);
        return;
    }
    restart_note_stop(target.zone, target.container);
    if (!target.container || target.zone->info->state == ZONE_STATE(STARTING))
        zone_stop_gracefully(target.zone, request->grace_ms);
    else
        container_stop_or_abort(target.container, request->grace_ms);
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
    if (!target->container && target->zone->info->kept_open)
        return target->zone->info->state < ZONE_STATE(STOPPING);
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
    if (lookup_target(service, request->target, &target, &e) < 0 || quarantine_check(target.zone, &e) < 0) {
        rpc_finish(call, &e);
        return;
    }
    if (migration_is_in_doubt(target.zone) && migration_check_none(target.zone, &e) < 0) {
        rpc_finish(call, &e);
        return;
    }
    if (!request->force && is_at_work(&target)) {
        rpc_refuse(call, EBUSY, "%.200s is running: stop it first, or force its removal", request->target);
        return;
    }
    restart_note_stop(target.zone, target.container);
    if (target.container)
        container_remove(target.container);
    else
        zone_remove(target.zone);
    wait_until(call, target, is_gone);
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
    if (!container || quarantine_check(container->zone, &e) < 0 ||
        (!certain && container_check_running(container, &e) < 0)) {
        rpc_finish(call, &e);
        return;
    }
    if (certain) {
        restart_note_stop(container->zone, container);
        wait_until(call, (struct target){container->zone, container}, has_stopped);
        container_stop(container, 0);
    } else {
        question_signal(call, container, request->signal);
    }
}
