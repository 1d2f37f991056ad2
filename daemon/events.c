#include "daemon/events.h"

#include "idm/idm.h"
#include "lib/log-entry.h"
#include "lib/message.h"
#include "lib/tally.h"
#include "lib/text.h"
#include "lib/units.h"

enum { REMEMBERED = 1024 };
#define SUBSCRIBER_BACKLOG_MAX (4 * MIB)

struct subscriber {
    LIST_ENTRY(subscriber) siblings;
    struct rpc_call *call;
    bool wants_processes;
};

struct history {
    Hedge__V1__Event *remembered[REMEMBERED];
    size_t emitted;
};

struct events {
    struct history of_processes, of_the_rest; /* apart, so that a busy zone cannot push the rest out */
    LIST_HEAD(, subscriber) subscribers;
};

struct events *events_new(void)
{
    return xcalloc(1, sizeof(struct events));
}

static void subscriber_end(struct subscriber *subscriber, const struct err *failure)
{
    LIST_REMOVE(subscriber, siblings);
    rpc_finish(subscriber->call, failure);
    free(subscriber);
}

static void emit(struct events *events, Hedge__V1__Event *event, const char *kind, const char *message)
{
    static const struct err too_slow = {ENOSPC, "events came faster than this client read them"};
    event->time = realtime_ns();
    event->kind = (char *)kind;
    event->message = (char *)message;
    tally_add("event", kind, "", 0);
    bool is_process = text_after(kind, "process.") != NULL;
    struct history *history = is_process ? &events->of_processes : &events->of_the_rest;
    Hedge__V1__Event **place = &history->remembered[history->emitted++ % REMEMBERED];
    message_free(*place);
    *place = message_copy(event);
    for (struct subscriber *subscriber = LIST_FIRST(&events->subscribers), *next; subscriber;
         subscriber = next) {
        next = LIST_NEXT(subscriber, siblings);
        if (rpc_backlog(subscriber->call) > SUBSCRIBER_BACKLOG_MAX)
            subscriber_end(subscriber, &too_slow);
        else if (!is_process || subscriber->wants_processes)
            rpc_send(subscriber->call, event);
    }
}

static Hedge__V1__Event event_about(const struct zone *zone)
{
    Hedge__V1__Event event = HEDGE__V1__EVENT__INIT;
    event.zone_id = zone->info->id;
    event.zone_name = zone->info->name;
    return event;
}

void events_emit_node(struct zoned *zoned, const char *kind, const char *message)
{
    Hedge__V1__Event event = HEDGE__V1__EVENT__INIT;
    log_entry(LOG_WARNING, log_fields("HEDGE_EVENT", kind), "%s: %s", kind, message);
    emit(zoned->events, &event, kind, message);
}

void events_emit_change(const struct zone *zone, const char *kind, const char *detail)
{
    if (zone->warmth.is_warm)
        return;
    Hedge__V1__Event event = event_about(zone);
    emit(zone->zoned->events, &event, kind, detail);
}

void events_emit_zone(const struct zone *zone, const char *kind, const char *message)
{
    /* The journal outlasts the zone and our memory, so it gets starts, ends, and trouble, which has a
     * message. */
    const Hedge__V1__Zone *info = zone->info;
    if (*message ||
        (!zone->warmth.is_warm && (text_equal(kind, "zone.start") || text_equal(kind, "zone.stop"))))
        log_entry(*message ? LOG_WARNING : LOG_INFO,
                  log_fields("HEDGE_EVENT", kind, "HEDGE_ZONE", info->name, "HEDGE_ZONE_ID", info->id,
                             "HEDGE_POD_NAMESPACE", zone_pod_namespace(zone), "HEDGE_POD",
                             zone_pod_name(zone)),
                  "%s: %s (%s)%s%s", kind, info->name, info->id, *message ? ": " : "", message);
    events_emit_change(zone, kind, message);
}

void events_emit_container(const struct container *container, const char *kind)
{
    Hedge__V1__Event event = event_about(container->zone);
    event.container = container->info->name;
    event.exit = text_equal(kind, "container.exit") ? container->info->exit : NULL;
    event.reported_by_zone = text_equal(kind, "container.oom");
    emit(container->zone->zoned->events, &event, kind, "");
}

void events_emit_process(const struct zone *zone, const struct container *container,
                         const Hedge__Idm__Event *report)
{
    if (zone->warmth.is_warm)
        return;
    Hedge__V1__Event event = event_about(zone);
    event.reported_by_zone = true;
    if (report->untold) {
        scoped_free char *count = xasprintf("%u more started, too fast to be named", report->untold);
        emit(zone->zoned->events, &event, "process.untold", count);
    }
    if (!report->command.len)
        return;
    scoped_free char *command =
        xstrndup((const char *)report->command.data, MIN(report->command.len, IDM_COMMAND_MAX));
    event.container = container ? container->info->name : "";
    emit(zone->zoned->events, &event, "process.start", text_make_printable(command));
}

static const Hedge__V1__Event *recall(const struct history *history, size_t index)
{
    return index < history->emitted ? history->remembered[index % REMEMBERED] : NULL;
}

static void send_remembered(const struct events *events, struct rpc_call *call,
                            const Hedge__V1__EventsRequest *request)
{
    const struct history *rest = &events->of_the_rest, *processes = &events->of_processes;
    size_t in_rest = rest->emitted - MIN(rest->emitted, REMEMBERED);
    size_t in_processes = processes->emitted - (request->processes ? MIN(processes->emitted, REMEMBERED) : 0);
    while (in_rest < rest->emitted || in_processes < processes->emitted) {
        const Hedge__V1__Event *event = recall(rest, in_rest), *process = recall(processes, in_processes);
        if (process && (!event || process->time < event->time))
            event = process, in_processes++;
        else
            in_rest++;
        if (event && event->time >= request->since)
            rpc_send(call, event);
    }
}

static void on_cancelled(void *owner)
{
    subscriber_end(owner, NULL);
}

void events_subscribe(struct events *events, struct rpc_call *call, const Hedge__V1__EventsRequest *request)
{
    static const struct rpc_observer observer = {.cancelled = on_cancelled};
    if (request->since)
        send_remembered(events, call, request);
    if (request->no_follow) {
        rpc_finish(call, NULL);
        return;
    }
    struct subscriber *subscriber = xcalloc(1, sizeof *subscriber);
    subscriber->call = call;
    subscriber->wants_processes = request->processes;
    LIST_INSERT_HEAD(&events->subscribers, subscriber, siblings);
    rpc_observe(call, &observer, subscriber);
}
