/* SetPolicy, Quarantine and Release: each is recorded, and answered once the zone's filter has it. */
#include "daemon/api/api.h"
#include "daemon/events.h"
#include "daemon/lookup.h"
#include "daemon/network/network.h"
#include "daemon/quarantine.h"
#include "daemon/records.h"
#include "lib/message.h"
#include "lib/text.h"

enum { FILTER_TIMEOUT_MS = 60000 };

struct change {
    struct rpc_call *call;
    struct zone *zone;
    struct watch watch;
    struct timer *deadline;
};

static void change_end(struct change *change, int code, const char *obstacle)
{
    if (code)
        rpc_refuse(change->call, code,
                   "the change is recorded, but not yet in force on the network of zone %s: %s",
                   change->zone->info->name, obstacle);
    else
        rpc_reply_empty(change->call);
    timer_cancel(&change->deadline);
    zone_unwatch(change->zone, &change->watch);
    free(change);
}

static void on_changed(void *owner)
{
    struct change *change = owner;
    const struct zone *zone = change->zone;
    if (!zone->info->filter_is_pending || !zone_is_live(zone))
        change_end(change, 0, "");
    else if (zone->filter.refusal.code)
        change_end(change, zone->filter.refusal.code, zone->filter.refusal.text);
}

static void on_deadline(void *owner)
{
    change_end(owner, ETIMEDOUT, "zone-net does not answer");
}

static void answer_when_in_force(struct rpc_call *call, struct zone *zone)
{
    struct change *change = xcalloc(1, sizeof *change);
    *change = (struct change){.call = call, .zone = zone};
    zone_watch(zone, &change->watch, on_changed, change);
    timer_set(&change->deadline, zone->zoned->loop, FILTER_TIMEOUT_MS, on_deadline, change);
    zone_changed(zone);
}

static int set_policy(struct zone *zone, const Hedge__V1__Policy *policy, struct err *e)
{
    Hedge__V1__Policy **place = zone_policy(zone);
    if (!zone_is_live(zone))
        return err_set(e, ESRCH, "zone %s is not running", zone->info->name);
    if (!place)
        return err_set(e, EINVAL, "zone %s has no network", zone->info->name);
    scoped_message Hedge__V1__Policy *former = *place;
    *place = policy ? message_copy(policy) : NULL;
    if (network_check(zone->info->network, e) < 0 || network_check_dialling(zone->info->dialling, e) < 0) {
        message_free(*place);
        *place = pointer_take(former);
        return -1;
    }
    network_note_new_rules(zone);
    events_emit_change(zone, "zone.policy", "");
    return records_save_zone(zone, e);
}

void api_set_policy(struct rpc_call *call, const void *message, void *service)
{
    const Hedge__V1__PolicyRequest *request = message;
    struct err e;
    struct zone *zone = lookup_whole_zone(service, request->zone, &e);
    if (!zone || set_policy(zone, request->policy, &e) < 0)
        rpc_finish(call, &e);
    else
        answer_when_in_force(call, zone);
}

void api_quarantine(struct rpc_call *call, const void *message, void *service)
{
    const Hedge__V1__QuarantineRequest *request = message;
    if (strlen(request->reason) > QUARANTINE_REASON_MAX) {
        rpc_refuse(call, E2BIG, "the reason is over the limit of %d bytes", QUARANTINE_REASON_MAX);
        return;
    }
    scoped_free char *reason =
        text_make_printable(xstrdup(*request->reason ? request->reason : "an operator asked for it"));
    struct err e;
    struct zone *zone = lookup_whole_zone(service, request->zone, &e);
    if (!zone || quarantine_begin(zone, reason, request->pause, &e) < 0)
        rpc_finish(call, &e);
    else
        answer_when_in_force(call, zone);
}

void api_release(struct rpc_call *call, const void *message, void *service)
{
    struct err e;
    struct zone *zone = lookup_whole_zone(service, ((const Hedge__V1__Target *)message)->target, &e);
    if (!zone || quarantine_release(zone, &e) < 0)
        rpc_finish(call, &e);
    else
        answer_when_in_force(call, zone);
}
