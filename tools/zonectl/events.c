#include "lib/units.h"
#include "tools/zonectl/format.h"
#include "tools/zonectl/json.h"
#include "tools/zonectl/verb.h"

enum { EARLIEST = 1 }; /* to zoned, 0 means no past events at all */

static struct {
    uint64_t since;
    bool no_follow, no_processes, json;
} given;

static int option_since(const char *text, void *target, struct err *e)
{
    uint64_t time = 0;
    if (time_parse(text, realtime_ns(), &time, e) < 0)
        return -1;
    *(uint64_t *)target = MAX(time, EARLIEST);
    return 0;
}

static const struct option_spec options[] = {
    {0, "since", "TIME", option_since, &given.since,
     "start in the past: 10m, 2025-01-31T12:00:00Z, or Unix time"},
    FLAG_OPTION(0, "no-follow", &given.no_follow, "show past events and end"),
    FLAG_OPTION(0, "no-processes", &given.no_processes, "leave out the processes that start in zones"),
    FORMAT_OPTIONS(&given.json),
    {0},
};

static void show(const Hedge__V1__Event *event)
{
    const Hedge__V1__Exit *exit = event->exit;
    scoped_free char *outcome = exit ? xasprintf(" (%u, %s)", exit->code, exit->reason) : xstrdup("");
    const char *message = *event->message || !exit ? event->message : exit->message;
    say_line("%s %s%s%s%s%s%s%s%s%s", format_time(event->time).text, event->kind,
             *event->zone_name ? " " : "", event->zone_name, *event->container ? "/" : "", event->container,
             outcome, event->reported_by_zone ? " (the zone says)" : "", *message ? ": " : "", message);
}

static int events(char **operands, struct err *e)
{
    (void)operands;
    Hedge__V1__EventsRequest request = HEDGE__V1__EVENTS_REQUEST__INIT;
    request.since = given.no_follow ? MAX(given.since, EARLIEST) : given.since;
    request.no_follow = given.no_follow;
    request.processes = !given.no_processes;
    scoped_stream struct rpc_stream *stream = api_open(ZONES, "Events", &request, false, e);
    while (stream) {
        scoped_message Hedge__V1__Event *event = NULL;
        int received = rpc_stream_receive(stream, &event, e);
        if (received <= 0)
            return received;
        if (given.json)
            print_json_line(message_json(event));
        else
            show(event);
    }
    return -1;
}

const struct verb events_verb = {
    .name = "events",
    .summary = "Show what happens to zones and containers, a line for each event",
    .syntax = {.options = options, .docker_only = "-f --filter --until"},
    .run = events,
};
