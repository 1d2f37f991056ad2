/* A leaving zone's records: from the start of a migration to the knowledge of where the zone runs. */
#include "daemon/disk/writes.h"
#include "daemon/events.h"
#include "daemon/life.h"
#include "daemon/migration/internal.h"
#include "daemon/records.h"
#include "daemon/sleep/internal.h"
#include "daemon/volume/volumes.h"
#include "lib/fingerprint.h"
#include "lib/message.h"
#include "lib/text.h"

enum { INQUIRY_INTERVAL_MS = 2000, INQUIRY_TIMEOUT_MS = 60000, DEPARTURES_MAX = 8 };

static size_t count_departures(const struct zoned *zoned)
{
    size_t count = 0;
    const struct zone *zone = NULL;
    TAILQ_FOREACH (zone, &zoned->zones, siblings)
        count += zone->move.departure != NULL;
    return count;
}

static bool writes_to_a_device(const struct zone *zone)
{
    const struct volume *volume = NULL;
    TAILQ_FOREACH (volume, &zone->volumes, siblings)
        if (volume->info->kind == VOLUME_KIND(DEVICE) && volume->info->access == VOLUME_ACCESS(WRITE))
            return true;
    return false;
}

int migration_check_none(const struct zone *zone, struct err *e)
{
    const Hedge__V1__Migration *migration = zone->info->migration;
    const char *name = zone->info->name;
    if (!migration)
        return 0;
    if (!migration->is_in_doubt)
        return err_set(e, EBUSY, "zone %s is being migrated", name);
    bool may_be_stale = writes_to_a_device(zone);
    return err_set(
        e, EBUSY,
        "zone %s is paused until %s says whether it has arrived there. Without the link, run \"zonectl migrate "
        "--ask %s\" on that node. If it is gone for good, run \"zonectl migrate --settle %s %s\"%s",
        name, migration->peer, migration->id, may_be_stale ? "there" : "here", name,
        may_be_stale ? " and start the zone anew, since it may have written to its block device there" : "");
}

/* An operator types it in, and a target would say of a wrong one that its zone has not arrived. */
static struct uuid with_check_digits(struct uuid uuid)
{
    enum { CHECKED = sizeof uuid.bytes - sizeof(uint32_t) };
    uint32_t digits = (uint32_t)(fingerprint_add(FINGERPRINT_START, uuid.bytes, CHECKED) >> 16);
    memcpy(uuid.bytes + CHECKED, &digits, sizeof digits);
    return uuid;
}

int migration_check_question(const struct zoned *zoned, const char *id, struct err *e)
{
    struct uuid uuid = {0};
    bool is_read = uuid_read(id, &uuid);
    struct uuid expected = with_check_digits(uuid);
    if (!is_read || memcmp(&expected, &uuid, sizeof uuid) != 0)
        return err_set(e, EINVAL,
                       "\"%.60s\" is not a migration's id, which a zone in doubt gives in its advice", id);
    const struct zone *zone = NULL;
    TAILQ_FOREACH (zone, &zoned->zones, siblings) {
        const Hedge__V1__Migration *migration = zone->info->migration;
        if (migration && migration->phase != MIGRATION_PHASE(ARRIVING) && text_equal(migration->id, id))
            return err_set(e, EINVAL, "zone %s is leaving this node: ask on %s", zone->info->name,
                           migration->peer);
    }
    return 0;
}

int migration_begin(struct zone *zone, const char *node, const char *token, uint32_t longest_pause_ms,
                    struct err *e)
{
    const struct peer_settings *peer = peer_find(zone->zoned->settings, node, e);
    if (!peer || sleep_check(zone, e) < 0)
        return -1;
    if (zone->sleep.wishes || zone->sleep.readers)
        return err_set(e, EBUSY, "zone %s is being saved", zone->info->name);
    if (*zone_pod_name(zone) && !*token)
        return err_set(e, ENOTSUP,
                       "zone %s is a pod's, so only another pod can take it over: name that with --pod",
                       zone->info->name);
    if (count_departures(zone->zoned) >= DEPARTURES_MAX)
        return err_set(e, EBUSY, "%d zones are leaving this node, which is the limit", DEPARTURES_MAX);
    struct uuid uuid = with_check_digits(uuid_random());
    struct uuid_text id = uuid_format(&uuid);
    Hedge__V1__Migration migration = HEDGE__V1__MIGRATION__INIT;
    migration.id = id.text, migration.peer = peer->name;
    zone->info->migration = message_copy(&migration);
    if (records_save_zone(zone, e) < 0) {
        message_free(pointer_take(zone->info->migration));
        return -1;
    }
    zone->move.failure = (struct err){0};
    zone->move.progress = (struct move_progress){0};
    sleep_note_use(zone);
    departure_start(zone, token, longest_pause_ms);
    return 0;
}

/* Once it is handed over, finishing is the quickest way to have it run. */
void migration_cancel(struct zone *zone)
{
    if (zone->move.departure && !migration_holds(zone))
        departure_cut(zone->move.departure, &(struct err){ECANCELED, "cancelled"});
}

void migration_yield_to_quarantine(struct zone *zone)
{
    if (zone->move.departure)
        departure_cut(zone->move.departure, &(struct err){EBUSY, "it is to go into quarantine"});
}

void handover_complete(struct zone *zone)
{
    scoped_message Hedge__V1__Migration *migration = pointer_take(zone->info->migration);
    message_set_text(&zone->info->moved_to, migration->peer);
    if (zone->gone)
        return;
    events_emit_change(zone, "zone.leave", migration->peer);
    /* With the same record, or the next zoned might restart it. */
    zone->removing |= !*zone_pod_name(zone);
    zone_stop(zone, "it has moved to %s", migration->peer);
    records_note_zone(zone);
    zone_changed(zone);
}

void handover_undo(struct zone *zone, const struct err *failure)
{
    bool was_held = migration_holds(zone);
    zone->move.failure = *failure;
    message_free(pointer_take(zone->info->migration));
    zone->network_released &= !zone->info->address_is_elsewhere;
    zone->info->address_is_elsewhere = false;
    if (zone->gone)
        return;
    events_emit_zone(zone, "zone.stay", failure->text);
    if (was_held && zone_is_live(zone) && zone->info->sleep)
        waking_begin(zone);
    records_note_zone(zone);
    zone_changed(zone);
}

void handover_doubt(struct zone *zone, const struct err *failure)
{
    struct err advice;
    zone->info->migration->is_in_doubt = true;
    zone->move.failure = *failure;
    if (zone->gone)
        return;
    migration_check_none(zone, &advice);
    events_emit_zone(zone, "zone.doubt", advice.text);
    records_note_zone(zone);
    zone_changed(zone);
}

int migration_settle(struct zone *zone, bool runs_here, struct err *e)
{
    if (!migration_is_in_doubt(zone))
        return err_set(e, EINVAL, "zone %s is not in doubt", zone->info->name);
    zone->move.failure = (struct err){0};
    if (runs_here)
        handover_undo(zone, &(struct err){ECANCELED, "the operator has decided that it stays"});
    else
        handover_complete(zone);
    return 0;
}

int migration_outcome(const struct zone *zone, struct err *e)
{
    const Hedge__V1__Zone *info = zone->info;
    bool has_stopped = info->state == ZONE_STATE(STOPPED) && !zone_holds_network(zone) && !zone->removing;
    if (info->migration && !zone->gone)
        return 0;
    if (*info->moved_to ? !zone->gone && !has_stopped && !zone->stuck.code
                        : zone_is_live(zone) && info->sleep && info->sleep->is_moving)
        return 0;
    if (*info->moved_to && !zone->move.failure.code)
        return 1;
    return err_set(e, zone->move.failure.code ?: ESRCH, "%s",
                   zone->move.failure.code ? zone->move.failure.text : "it was removed");
}

struct inquiry {
    struct zone *zone;
    struct watch watch;
    const struct zoned *zoned;
    Hedge__V1__Migration *migration;
    bool has_arrived;
};

static int inquire(void *context, struct err *e)
{
    struct inquiry *inquiry = context;
    scoped(peer_close) struct peer peer = PEER_INIT;
    if (peer_dial(&peer, inquiry->zoned, inquiry->migration->peer, e) < 0)
        return -1;
    peer.timeout_ms = INQUIRY_TIMEOUT_MS;
    scoped_message Hedge__Migration__Message *answer =
        peer_ask(&peer, to_peer(INQUIRY, .inquiry = inquiry->migration->id), SAID(OUTCOME), e);
    inquiry->has_arrived = answer && answer->outcome->has_arrived;
    return answer ? 0 : -1;
}

static void on_inquired(void *context, const struct err *failure)
{
    scoped_free struct inquiry *inquiry = context;
    struct zone *zone = inquiry->zone;
    scoped_message Hedge__V1__Migration *asked = inquiry->migration;
    zone->move.is_inquiring = false;
    if (zone->gone || !migration_is_in_doubt(zone) || !text_equal(zone->info->migration->id, asked->id)) {
        zone_changed(zone);
    } else if (failure) {
        timer_set(&zone->move.retry, zone->zoned->loop, INQUIRY_INTERVAL_MS, zone_on_timer, zone);
    } else if (inquiry->has_arrived) {
        zone->move.failure = (struct err){0};
        handover_complete(zone);
    } else {
        handover_undo(zone, &zone->move.failure);
    }
    zone_unwatch(zone, &inquiry->watch);
}

bool migration_advance(struct zone *zone)
{
    if (zone->move.arrival)
        arrival_advance(zone->move.arrival);
    if (migration_is_in_doubt(zone) && !zone->move.is_inquiring && !zone->move.retry) {
        struct inquiry *inquiry = xcalloc(1, sizeof *inquiry);
        *inquiry = (struct inquiry){
            .zone = zone, .zoned = zone->zoned, .migration = message_copy(zone->info->migration)};
        zone->move.is_inquiring = true;
        zone_watch(zone, &inquiry->watch, NULL, NULL);
        mailbox_run(zone->zoned->mailbox, inquire, on_inquired, inquiry);
    }
    return migration_holds(zone);
}

void migration_adopt(struct zone *zone, const struct xen_domain *domain)
{
    static const struct err interrupted = {EINTR, "zoned ended during its migration"};
    Hedge__V1__Migration *migration = zone->info->migration;
    if (!migration)
        return;
    if (migration->phase == MIGRATION_PHASE(ARRIVING)) {
        zone_remove(zone);
        return;
    }
    if (domain)
        xen_stop_tracking(zone->zoned->xen, domain->id);
    writes_unwatch_all(zone->info->id);
    /* The target is asked to run it only once it is suspended here. */
    if (migration_holds(zone) && (!domain || domain->state > DOMAIN_PAUSED)) {
        handover_doubt(zone, &interrupted);
        return;
    }
    migration->phase = MIGRATION_PHASE(LEAVING);
    handover_undo(zone, &interrupted);
}
