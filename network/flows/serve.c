#include "network/flows/serve.h"

#include "lib/connection.h"
#include "lib/framed-wait.h"
#include "lib/message.h"
#include "lib/text.h"
#include "lib/timer.h"
#include "network/filter/maps.h"

enum { BATCH_FLOWS = 256, FOLLOW_INTERVAL_MS = 200 };
#define BACKLOG_MAX (1 * MIB)

struct follower {
    LIST_ENTRY(follower) siblings;
    struct connection *connection;
    char *zone; /* "" for all; NULL unless it follows flows */
    bool wants_alarms;
    Hedge__V1__FlowBatch *batch;
};

static struct {
    sd_event *loop;
    const struct settings *settings;
    LIST_HEAD(, follower) followers;
    size_t count;
    struct timer *tick;
} server;

static Hedge__V1__FlowBatch *batch_new(void)
{
    return message_copy(&(Hedge__V1__FlowBatch)HEDGE__V1__FLOW_BATCH__INIT);
}

static void batch_add(Hedge__V1__FlowBatch *batch, struct journal *journal, const struct journal_entry *entry)
{
    batch->flows = xreallocarray(batch->flows, batch->n_flows + 1, sizeof(void *));
    batch->flows[batch->n_flows++] = journal_describe(journal, entry);
}

static void batch_add_lost(Hedge__V1__FlowBatch *batch, const struct journal *journal, uint64_t count)
{
    for (size_t i = 0; i < batch->n_lost; i++) {
        if (text_equal(batch->lost[i]->zone_id, journal->filter->zone)) {
            batch->lost[i]->count += count;
            return;
        }
    }
    Hedge__V1__LostFlows lost = HEDGE__V1__LOST_FLOWS__INIT;
    lost.zone_id = journal->filter->zone, lost.zone_name = journal->filter->name, lost.count = count;
    batch->lost = xreallocarray(batch->lost, batch->n_lost + 1, sizeof(void *));
    batch->lost[batch->n_lost++] = message_copy(&lost);
}

static bool is_meant(const struct journal *journal, const char *zone)
{
    return zone &&
           (!*zone || text_equal(zone, journal->filter->zone) || text_equal(zone, journal->filter->name));
}

static void flush(struct follower *follower)
{
    connection_send(follower->connection, net_answer(FLOWS, .flows = follower->batch));
    message_free(follower->batch);
    follower->batch = batch_new();
}

static void send_alarm(struct follower *follower, struct journal *journal, uint32_t decided_by)
{
    scoped_free char *label = journal_label(journal, decided_by);
    scoped_free char *reason =
        IS_FORGERY(decided_by)
            ? xasprintf("%s (quarantine.on_forgery)", label)
            : xasprintf("too many denied packets (quarantine.denials_per_minute), the last by: %s", label);
    Hedge__Net__Alarm alarm = HEDGE__NET__ALARM__INIT;
    alarm.zone = journal->filter->zone, alarm.reason = reason;
    connection_send(follower->connection, net_answer(ALARM, .alarm = &alarm));
}

static void on_recorded(struct journal *journal, const struct journal_entry *entry)
{
    struct follower *follower = NULL;
    LIST_FOREACH (follower, &server.followers, siblings) {
        if (follower->wants_alarms && entry->record.kind == RECORD_ALARM)
            send_alarm(follower, journal, entry->record.flow.decided_by);
        if (!is_meant(journal, follower->zone))
            continue;
        if (connection_backlog(follower->connection) > BACKLOG_MAX)
            batch_add_lost(follower->batch, journal, 1);
        else
            batch_add(follower->batch, journal, entry);
        if (follower->batch->n_flows == BATCH_FLOWS)
            flush(follower);
    }
}

static void tell_of_losses(void)
{
    struct journal *journal = NULL;
    struct follower *follower = NULL;
    TAILQ_FOREACH (journal, flow_log_journals(), siblings) {
        uint64_t lost = journal_count_lost(journal);
        LIST_FOREACH (follower, &server.followers, siblings)
            if (lost > journal->lost_as_told && is_meant(journal, follower->zone))
                batch_add_lost(follower->batch, journal, lost - journal->lost_as_told);
        journal->lost_as_told = lost;
    }
}

static void on_tick(void *unused)
{
    flow_log_drain();
    tell_of_losses();
    struct follower *follower = NULL;
    LIST_FOREACH (follower, &server.followers, siblings) {
        if (!follower->zone)
            continue;
        if (follower->batch->n_flows + follower->batch->n_lost &&
            connection_backlog(follower->connection) <= BACKLOG_MAX)
            flush(follower);
        timer_set(&server.tick, server.loop, FOLLOW_INTERVAL_MS, on_tick, unused);
    }
}

static void follower_free(void *owner)
{
    scoped_free struct follower *follower = owner;
    LIST_REMOVE(follower, siblings);
    server.count--;
    connection_close(&follower->connection);
    message_free(follower->batch);
    free(follower->zone);
}

static void on_second_request(void *owner, const void *request)
{
    (void)request;
    follower_free(owner);
}

static void send_standing_alarms(struct follower *follower)
{
    struct err ignored;
    scoped_fd int map = maps_open(server.settings, "meters", &ignored);
    struct journal *journal = NULL;
    TAILQ_FOREACH (journal, flow_log_journals(), siblings) {
        struct meters meters = maps_read_meters(map, journal->filter->index);
        if (journal->is_gone || !meters.alarm_generation)
            continue;
        journal_read_rules(journal);
        if (meters.alarm_generation == journal->filter->generation || journal->filter->holds_alarm)
            send_alarm(follower, journal, meters.alarm);
    }
}

void flows_follow(const Hedge__Net__Request *request, int socket)
{
    static const struct connection_observer observer = {.received = on_second_request, .lost = follower_free};
    struct err ignored;
    on_tick(NULL);
    struct follower *follower = xcalloc(1, sizeof *follower);
    LIST_INSERT_HEAD(&server.followers, follower, siblings);
    server.count++;
    follower->connection = connection_adopt(server.loop, socket, &hedge__net__request__descriptor,
                                            ZONE_NET_MESSAGE_MAX, &observer, follower, &ignored);
    if (!follower->connection) {
        follower_free(follower);
    } else if (request->kind_case == NET_REQUEST(ALARMS)) {
        follower->wants_alarms = true;
        send_standing_alarms(follower);
    } else if (server.count > FOLLOWERS_MAX) {
        Hedge__Net__Failure failure = HEDGE__NET__FAILURE__INIT;
        failure.code = EBUSY, failure.text = "the limit of 64 clients that follow flows is reached";
        connection_send(follower->connection, net_answer(FAILURE, .failure = &failure));
    } else {
        follower->zone = xstrdup(request->flows->zone);
        follower->batch = batch_new();
        flush(follower);
        timer_set(&server.tick, server.loop, FOLLOW_INTERVAL_MS, on_tick, NULL);
    }
}

static void on_woken(void)
{
    struct follower *follower = NULL;
    LIST_FOREACH (follower, &server.followers, siblings)
        if (follower->wants_alarms)
            send_standing_alarms(follower);
}

int flows_start(sd_event *loop, const struct settings *settings, struct err *e)
{
    server.loop = loop, server.settings = settings;
    return flow_log_start(loop, settings, on_recorded, on_woken, e);
}

struct listing {
    struct framed *client;
    struct journal *journal;
    Hedge__V1__FlowBatch *batch;
    struct err failure;
};

static void listing_flush(struct listing *listing)
{
    if (!listing->failure.code)
        framed_send_wait(listing->client, net_answer(FLOWS, .flows = listing->batch), READER_WAIT_MS,
                         &listing->failure);
    message_free(listing->batch);
    listing->batch = batch_new();
}

static void list_entry(struct listing *listing, const struct journal_entry *entry)
{
    batch_add(listing->batch, listing->journal, entry);
    if (listing->batch->n_flows == BATCH_FLOWS)
        listing_flush(listing);
}

static void list_open_flow(void *listing, struct journal_entry entry)
{
    list_entry(listing, &entry);
    free(entry.host);
}

int flows_list(const char *zone, struct framed *client, struct err *e)
{
    struct listing listing = {.client = client, .batch = batch_new()};
    bool is_known = !*zone;
    struct journal *journal = NULL;
    TAILQ_FOREACH (journal, flow_log_journals(), siblings) {
        if (!is_meant(journal, zone))
            continue;
        is_known = true;
        listing.journal = journal;
        for (size_t i = journal->count - MIN(journal->count, JOURNAL_ENTRIES_MAX); i < journal->count; i++)
            list_entry(&listing, &journal->entries[i % JOURNAL_ENTRIES_MAX]);
        journal_visit_open(journal, list_open_flow, &listing);
        uint64_t lost = journal_count_lost(journal);
        if (lost)
            batch_add_lost(listing.batch, journal, lost);
    }
    if (is_known)
        listing_flush(&listing);
    message_free(listing.batch);
    *e = listing.failure;
    return e->code    ? -1
           : is_known ? 0
                      : err_set(e, ENOENT, "no zone with a network is or lately was called %.100s", zone);
}

Hedge__Net__TrafficList *flows_measure_traffic(const struct settings *settings)
{
    Hedge__Net__TrafficList *list = message_copy(&(Hedge__Net__TrafficList)HEDGE__NET__TRAFFIC_LIST__INIT);
    struct err ignored;
    scoped_fd int map = maps_open(settings, "meters", &ignored);
    const struct journal *journal = NULL;
    TAILQ_FOREACH (journal, flow_log_journals(), siblings) {
        if (journal->is_gone || journal_is_of_dials(journal))
            continue;
        struct meters meters = maps_read_meters(map, journal->filter->index);
        Hedge__V1__MeasuredTraffic traffic = HEDGE__V1__MEASURED_TRAFFIC__INIT;
        traffic.sent_bytes = meters.bytes[EGRESS], traffic.received_bytes = meters.bytes[INGRESS];
        traffic.sent_packets = meters.packets[EGRESS], traffic.received_packets = meters.packets[INGRESS];
        traffic.denied_packets = meters.denied_packets;
        Hedge__Net__ZoneTraffic zone = HEDGE__NET__ZONE_TRAFFIC__INIT;
        zone.zone = journal->filter->zone, zone.traffic = &traffic;
        list->zones = xreallocarray(list->zones, list->n_zones + 1, sizeof(void *));
        list->zones[list->n_zones++] = message_copy(&zone);
    }
    return list;
}
