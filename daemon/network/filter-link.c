/* Keeps zone-net told of each zone's rules, and hears of the zones that its filter has cut off. */
#include "daemon/lookup.h"
#include "daemon/network/dialling.h"
#include "daemon/network/network.h"
#include "daemon/quarantine.h"
#include "daemon/records.h"
#include "daemon/warden-link.h"
#include "lib/log.h"
#include "lib/text.h"

enum { REFUSED_RETRY_MS = 5000, ALARMS_RETRY_MS = 1000 };

struct connection *network_ask(struct zoned *zoned, const Hedge__Net__Request *request,
                               const struct connection_observer *observer, void *owner, struct err *e)
{
    scoped_free char *path = xasprintf("%s/" ZONE_NET_SOCKET, zoned->settings->runtime_directory);
    struct connection *connection = connection_open(zoned->loop, path, &hedge__net__answer__descriptor,
                                                    ZONE_NET_MESSAGE_MAX, observer, owner, e);
    if (connection)
        connection_send(connection, request);
    return connection;
}

static void retry_in(struct zone *zone, uint64_t delay_ms)
{
    /* The only other way to cut it off. */
    struct err e;
    if (zone->info->network && zone->info->quarantine && !quarantine_has_paused(zone) &&
        quarantine_begin(zone, "", true, &e) < 0)
        log_error("pause zone %s: %s", zone->info->name, e.text);
    connection_close(&zone->filter.request);
    timer_set(&zone->filter.retry, zone->zoned->loop, delay_ms, zone_on_timer, zone);
}

static void on_rules_lost(void *owner)
{
    retry_in(owner, CALL_RETRY_MS);
}

static void on_rules_answered(void *owner, const void *message)
{
    struct zone *zone = owner;
    const Hedge__Net__Answer *answer = message;
    connection_close(&zone->filter.request);
    zone_changed(zone);
    if (zone->filter.is_outdated)
        return;
    if (answer->kind_case == NET_ANSWER(FAILURE)) {
        err_record(&zone->filter.refusal, answer->failure->code, "%s", answer->failure->text);
        retry_in(zone, REFUSED_RETRY_MS);
    } else {
        zone->info->filter_is_pending = false;
        dialling_note_new_rules(zone);
        records_note_zone(zone);
    }
}

void network_note_new_rules(struct zone *zone)
{
    zone->info->filter_is_pending = zone_policy(zone) != NULL;
    zone->filter.is_outdated = true;
    zone->filter.refusal = (struct err){0};
    timer_cancel(&zone->filter.retry);
    zone_changed(zone);
}

void network_send_rules(struct zone *zone)
{
    static const struct connection_observer observer = {.received = on_rules_answered, .lost = on_rules_lost};
    /* One at a time, or the older could be applied last. */
    if (!zone->info->filter_is_pending || zone->filter.request || zone->filter.retry)
        return;
    Hedge__Net__Rules rules = HEDGE__NET__RULES__INIT;
    rules.policy = *zone_policy(zone);
    rules.quarantined = zone->info->quarantine != NULL;
    zone->filter.is_outdated = false;
    struct err ignored;
    zone->filter.request = network_ask(zone->zoned,
                                       net_request(RULES, .rules = &rules, .zone = zone->info->id,
                                                   .name = zone->info->dialling ? zone->info->name : NULL),
                                       &observer, zone, &ignored);
    if (!zone->filter.request)
        retry_in(zone, CALL_RETRY_MS);
}

static void on_alarm(void *owner, const void *message)
{
    const Hedge__Net__Answer *answer = message;
    struct zone *zone =
        answer->kind_case == NET_ANSWER(ALARM) ? lookup_by_id(owner, answer->alarm->zone) : NULL;
    if (zone)
        quarantine_trigger(zone, answer->alarm->reason);
}

static void listen_again(void *owner)
{
    network_listen_for_alarms(owner);
}

static void on_alarms_lost(void *owner)
{
    struct zoned *zoned = owner;
    connection_close(&zoned->alarms);
    timer_set(&zoned->alarms_retry, zoned->loop, ALARMS_RETRY_MS, listen_again, zoned);
}

/* Whatever our configuration says, since zone-net may have read another. */
void network_listen_for_alarms(struct zoned *zoned)
{
    static const struct connection_observer observer = {.received = on_alarm, .lost = on_alarms_lost};
    Hedge__Net__Empty empty = HEDGE__NET__EMPTY__INIT;
    struct err ignored;
    if (!(zoned->alarms =
              network_ask(zoned, net_request(ALARMS, .alarms = &empty), &observer, zoned, &ignored)))
        on_alarms_lost(zoned);
}
