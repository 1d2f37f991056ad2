/* Sleep and Wake, and the waking of a zone for the calls that need it. */
#include "daemon/sleep/sleep.h"
#include "daemon/api/api.h"
#include "daemon/lookup.h"
#include "daemon/migration/migration.h"
#include "lib/message.h"

struct sleeper {
    struct rpc_call *call;
    struct zone *zone;
    struct watch watch;
    unsigned falls, setbacks; /* as they were */
    void *request;            /* for `then`, once it is awake */
    api_handler *then;
};

static void sleeper_free(struct sleeper *sleeper)
{
    sleeper->zone->sleep.wishes -= !sleeper->then;
    zone_unwatch(sleeper->zone, &sleeper->watch);
    message_free(sleeper->request);
    free(sleeper);
}

static void on_cancelled(void *owner)
{
    struct sleeper *sleeper = owner;
    rpc_finish(sleeper->call, NULL);
    sleeper_free(sleeper);
}

static void on_changed(void *owner)
{
    static const struct rpc_observer nobody = {0};
    struct sleeper *sleeper = owner;
    struct zone *zone = sleeper->zone;
    struct err e;
    bool has_failed =
        zone->sleep.setbacks != sleeper->setbacks &&
        (!sleeper->then || (zone->info->sleep && zone->info->sleep->phase == SLEEP_PHASE(ASLEEP)));
    /* What ignores its stop is destroyed, and so is what cannot hear of it. */
    bool goes_on_anyway = sleeper->then == api_stop || sleeper->then == api_kill;
    if (*zone->info->moved_to) {
        rpc_refuse(sleeper->call, ESRCH, "zone %s has moved to %s", zone->info->name, zone->info->moved_to);
    } else if (sleeper->then &&
               (!zone->info->sleep || !zone_is_live(zone) || (has_failed && goes_on_anyway))) {
        rpc_observe(sleeper->call, &nobody, NULL);
        sleeper->then(sleeper->call, sleeper->request, zone->zoned);
    } else if (!zone_is_live(zone)) {
        rpc_refuse(sleeper->call, ESRCH, "zone %s has stopped%s%s", zone->info->name,
                   *zone->info->reason ? ": " : "", zone->info->reason);
    } else if (migration_is_in_doubt(zone) && migration_check_none(zone, &e) < 0) {
        rpc_finish(sleeper->call, &e);
    } else if (has_failed) {
        rpc_refuse(sleeper->call, zone->sleep.failure.code, "%s zone %s: %s", sleeper->then ? "wake" : "save",
                   zone->info->name, zone->sleep.failure.text);
    } else if (!sleeper->then && (zone->sleep.falls != sleeper->falls || sleep_is_deep(zone))) {
        rpc_reply_empty(sleeper->call);
    } else {
        return;
    }
    sleeper_free(sleeper);
}

static struct sleeper *wait_for(struct rpc_call *call, struct zone *zone)
{
    static const struct rpc_observer observer = {.cancelled = on_cancelled};
    struct sleeper *sleeper = xcalloc(1, sizeof *sleeper);
    *sleeper = (struct sleeper){
        .call = call, .zone = zone, .falls = zone->sleep.falls, .setbacks = zone->sleep.setbacks};
    zone_watch(zone, &sleeper->watch, on_changed, sleeper);
    rpc_observe(call, &observer, sleeper);
    return sleeper;
}

void api_sleep(struct rpc_call *call, const void *request, void *service)
{
    struct err e;
    struct zone *zone = lookup_whole_zone(service, ((const Hedge__V1__Target *)request)->target, &e);
    if (!zone || sleep_check(zone, &e) < 0) {
        rpc_finish(call, &e);
        return;
    }
    wait_for(call, zone);
    sleep_request(zone);
}

bool api_wakes_first(struct rpc_call *call, const void *request, void *service, const char *target,
                     api_handler *then)
{
    struct target found;
    if (lookup_target(service, target, &found, &(struct err){0}) < 0 || !zone_is_live(found.zone))
        return false;
    sleep_note_use(found.zone);
    if (then == api_quarantine)
        migration_yield_to_quarantine(found.zone);
    if (!found.zone->info->sleep)
        return false;
    struct sleeper *sleeper = wait_for(call, found.zone);
    sleeper->request = message_copy(request);
    sleeper->then = then;
    sleep_wake(found.zone);
    return true;
}

void api_wake(struct rpc_call *call, const void *request, void *service)
{
    const char *target = ((const Hedge__V1__Target *)request)->target;
    struct err e;
    const struct zone *zone = lookup_whole_zone(service, target, &e);
    if (!zone)
        rpc_finish(call, &e);
    else if (!zone_is_live(zone))
        rpc_refuse(call, ESRCH, "zone %s is not running%s%s", zone->info->name,
                   *zone->info->reason ? ": " : "", zone->info->reason);
    else if (!api_wakes_first(call, request, service, target, api_wake))
        rpc_reply_empty(call);
}
