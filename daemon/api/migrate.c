/* Migrate, Grant, Settle and Inquire, and the Create of a pod that takes a zone over. */
#include <string.h>

#include "daemon/api/api.h"
#include "daemon/lookup.h"
#include "daemon/migration/migration.h"
#include "lib/message.h"

/* Long enough for the other zoned to restart. */
enum { DOUBT_PATIENCE_MS = 30000 };

struct mover {
    struct rpc_call *call;
    struct zone *zone;
    struct watch watch;
    struct timer *patience;
    struct move_progress shown;
};

static void end(struct mover *mover, struct err *failure)
{
    if (failure && !migration_is_in_doubt(mover->zone))
        err_prepend(failure, "migrate zone %s", mover->zone->info->name);
    rpc_finish(mover->call, failure);
    timer_cancel(&mover->patience);
    zone_unwatch(mover->zone, &mover->watch);
    free(mover);
}

static void on_impatience(void *owner)
{
    struct mover *mover = owner;
    struct err e;
    if (migration_check_none(mover->zone, &e) < 0)
        end(mover, &e);
}

static void show_progress(struct mover *mover)
{
    const struct zone_move *move = &mover->zone->move;
    if (rpc_is_congested(mover->call) || memcmp(&mover->shown, &move->progress, sizeof mover->shown) == 0)
        return;
    mover->shown = move->progress;
    Hedge__V1__MigrateProgress progress = HEDGE__V1__MIGRATE_PROGRESS__INIT;
    progress.subject = mover->shown.subject, progress.activity = mover->shown.activity;
    progress.done = mover->shown.done, progress.total = mover->shown.total;
    progress.changes_address = move->changes_address;
    rpc_send(mover->call, &progress);
}

static void on_changed(void *owner)
{
    struct mover *mover = owner;
    struct err e;
    int outcome = migration_outcome(mover->zone, &e);
    show_progress(mover);
    if (outcome)
        end(mover, outcome < 0 ? &e : NULL);
    else if (migration_is_in_doubt(mover->zone) && !mover->patience)
        timer_set(&mover->patience, mover->zone->zoned->loop, DOUBT_PATIENCE_MS, on_impatience, mover);
}

static void on_cancelled(void *owner)
{
    migration_cancel(((struct mover *)owner)->zone);
    end(owner, NULL);
}

void api_migrate(struct rpc_call *call, const void *message, void *service)
{
    static const struct rpc_observer client = {.cancelled = on_cancelled};
    const Hedge__V1__MigrateRequest *request = message;
    struct err e;
    struct zone *zone = lookup_whole_zone(service, request->zone, &e);
    if (!zone || migration_begin(zone, request->node, "", request->longest_pause_ms, &e) < 0) {
        rpc_finish(call, &e);
        return;
    }
    struct mover *mover = xcalloc(1, sizeof *mover);
    *mover = (struct mover){.call = call, .zone = zone};
    zone_watch(zone, &mover->watch, on_changed, mover);
    rpc_observe(call, &client, mover);
}

void api_grant(struct rpc_call *call, const void *message, void *service)
{
    const Hedge__V1__GrantRequest *request = message;
    struct err e;
    struct zone *zone = lookup_whole_zone(service, request->zone, &e);
    if (!zone || migration_grant(zone, request->node, request->pod, &e) < 0)
        rpc_finish(call, &e);
    else
        rpc_reply_empty(call);
}

void api_settle(struct rpc_call *call, const void *message, void *service)
{
    const Hedge__V1__SettleRequest *request = message;
    struct err e;
    struct zone *zone = lookup_whole_zone(service, request->zone, &e);
    if (!zone || migration_settle(zone, request->runs_here, &e) < 0)
        rpc_finish(call, &e);
    else
        rpc_reply_empty(call);
}

void api_inquire(struct rpc_call *call, const void *request, void *service)
{
    Hedge__V1__Arrival arrival = HEDGE__V1__ARRIVAL__INIT;
    struct err e;
    const char *id = ((const Hedge__V1__Target *)request)->target;
    int verdict = migration_check_question(service, id, &e) < 0 ? -1 : migration_decide(service, id, &e);
    arrival.has_arrived = verdict > 0;
    if (verdict < 0)
        rpc_finish(call, &e);
    else
        rpc_reply(call, &arrival);
}

static void on_taken_over(void *call, struct zone *zone, const struct err *failure)
{
    if (failure) {
        rpc_finish(call, failure);
        return;
    }
    Hedge__V1__Created created = HEDGE__V1__CREATED__INIT;
    scoped_message Hedge__V1__Zone *described = created.zone = api_describe_briefly(zone);
    created.kind_case = HEDGE__V1__CREATED__KIND_ZONE;
    rpc_reply(call, &created);
}

static void on_takeover_cancelled(void *takeover)
{
    takeover_cancel(takeover);
}

void api_take_over(struct rpc_call *call, const void *request, void *service)
{
    static const struct rpc_observer client = {.cancelled = on_takeover_cancelled};
    struct err e;
    struct takeover *takeover = takeover_begin(service, request, on_taken_over, call, &e);
    if (takeover)
        rpc_observe(call, &client, takeover);
    else
        rpc_finish(call, &e);
}
