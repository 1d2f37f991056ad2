#include "daemon/events.h"

#include "lib/log.h"
#include "lib/message.h"
#include "lib/text.h"
#include "lib/units.h"

enum { REMEMBERED = 1024 };
#define SUBSCRIBER_BACKLOG_MAX (4 * MIB)

struct subscriber {
    LIST_ENTRY(subscriber) siblings;
    struct rpc_call *call;
};

struct events {
    Hedge__V1__Event *remembered[REMEMBERED];
    size_t emitted;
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
    Hedge__V1__Event **place = &events->remembered[events->emitted++ % REMEMBERED];
    message_free(*place);
    *place = message_copy(event);
    for (struct subscriber *subscriber = LIST_FIRST(&events->subscribers), *next; subscriber;
         subscriber = next) {
        next = LIST_NEXT(subscriber, siblings);
        if (rpc_backlog(subscriber->call) > SUBSCRIBER_BACKLOG_MAX)
            subscriber_end(subscriber, &too_slow);
        else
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
    log_warning("%s: %s", kind, message);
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
    /* Only trouble has a message, and the journal outlasts both the zone and our memory. */
    if (*message)
        log_warning("%s: %s (%s): %s", kind, zone->info->name, zone->info->id, message);
    events_emit_change(zone, kind, message);
}

void events_emit_container(const struct container *container, const char *kind)
{
    Hedge__V1__Event event = event_about(container->zone);
    event.container = container->info->name;
    event.exit = text_equal(kind, "container.exit") ? container->info->exit : NULL;
    emit(container->zone->zoned->events, &event, kind, "");
}

static void on_cancelled(void *owner)
{
    subscriber_end(owner, NULL);
}

void events_subscribe(struct events *events, struct rpc_call *call, const Hedge__V1__EventsRequest *request)
{
    static const struct rpc_observer observer = {.cancelled = on_cancelled};
    for (size_t i = events->emitted - MIN(events->emitted, REMEMBERED); request->since && i < events->emitted;
         i++)
        if (events->remembered[i % REMEMBERED]->time >= request->since)
            rpc_send(call, events->remembered[i % REMEMBERED]);
    if (request->no_follow) {
        rpc_finish(call, NULL);
        return;
    }
    struct subscriber *subscriber = xcalloc(1, sizeof *subscriber);
    subscriber->call = call;
    LIST_INSERT_HEAD(&events->subscribers, subscriber, siblings);
    rpc_observe(call, &observer, subscriber);
}
