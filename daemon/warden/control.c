/* The connection on which zoned supervises the zone. */
#include "daemon/warden/launch.h"
#include "daemon/warden/warden.h"
#include "lib/units.h"

static void take_control(struct connection *c, const Hedge__Warden__Control *control)
{
    struct warden *w = c->warden;
    if (w->control && w->control != c)
        connection_close(w->control);
    w->control = c;
    c->state = PEER_CONTROL;
    w->report.silence_ns = control->silence_ms * NS_PER_MS;
    w->report.heard_at = w->now;
    w->log_rate = control->log_rate;
    w->status_due = true;
}

static void send_usage(struct connection *c)
{
    struct report *report = &c->warden->report;
    scoped_free Hedge__Idm__ContainerUsage **list = xcalloc(report->usage_count, sizeof *list);
    Hedge__Idm__Heartbeat usage = HEDGE__IDM__HEARTBEAT__INIT;
    usage.memory_total = report->memory_total;
    usage.memory_available = report->memory_available;
    usage.busy_ns = report->busy_ns;
    usage.steal_ns = report->steal_ns;
    usage.heard_at = report->usage_time;
    usage.traffic = report->has_traffic ? &report->traffic : NULL;
    Hedge__V1__QuotaHits hits = HEDGE__V1__QUOTA_HITS__INIT;
    hits.log_rate = c->warden->log_budget.refusals;
    hits.console_rate = c->warden->console.budget.refusals;
    hits.event_rate = report->event_budget.refusals + report->process_budget.refusals;
    usage.quota_hits = &hits;
    usage.containers = list;
    for (size_t i = 0; i < report->usage_count; i++)
        if (containers_know(c->warden, report->usage[i].usage.container))
            list[usage.n_containers++] = &report->usage[i].usage;
    Hedge__Warden__FromWarden message = HEDGE__WARDEN__FROM_WARDEN__INIT;
    message.kind_case = HEDGE__WARDEN__FROM_WARDEN__KIND_USAGE;
    message.usage = &usage;
    connection_send(c, &message);
}

int control_take(struct connection *c, const Hedge__Warden__ToWarden *request, struct err *e)
{
    struct warden *w = c->warden;
    if (c->state != PEER_CONTROL && request->kind_case != HEDGE__WARDEN__TO_WARDEN__KIND_CONTROL)
        return err_set(e, EPROTO, "a connection begins with neither control nor a call");
    switch (request->kind_case) {
    case HEDGE__WARDEN__TO_WARDEN__KIND_CONTROL:
        take_control(c, request->control);
        break;
    case HEDGE__WARDEN__TO_WARDEN__KIND_HOLD:
        containers_hold(w, request->hold->container,
                        request->hold->release ? LOG_NO_HOLD : request->hold->segment,
                        request->hold->lasting);
        break;
    case HEDGE__WARDEN__TO_WARDEN__KIND_GET_USAGE:
        send_usage(c);
        break;
    case HEDGE__WARDEN__TO_WARDEN__KIND_FINISH:
        w->finishing = true;
        break;
    case HEDGE__WARDEN__TO_WARDEN__KIND_FORGET_CONTAINER:
        containers_forget(w, request->forget_container);
        break;
    case HEDGE__WARDEN__TO_WARDEN__KIND_CALL:
        return err_set(e, EPROTO, "a call on the control connection");
    default: /* from a newer zoned, which knows our version from the status */
        break;
    }
    return 0;
}

static Hedge__Warden__Status__Link link_status(const struct warden *w)
{
    if (w->broken)
        return HEDGE__WARDEN__STATUS__LINK__BROKEN;
    if (w->report.silent)
        return HEDGE__WARDEN__STATUS__LINK__SILENT;
    return w->was_up ? HEDGE__WARDEN__STATUS__LINK__UP : HEDGE__WARDEN__STATUS__LINK__CONNECTING;
}

static Hedge__Warden__Status__Progress progress(const struct warden *w)
{
    if (w->was_up)
        return HEDGE__WARDEN__STATUS__PROGRESS__HELLO_RECEIVED;
    return w->has_rings ? HEDGE__WARDEN__STATUS__PROGRESS__RINGS_ANNOUNCED
                        : HEDGE__WARDEN__STATUS__PROGRESS__WATCHED;
}

static void send_status(struct warden *w)
{
    scoped_free Hedge__Warden__ContainerExit *entries = xcalloc(w->container_count, sizeof *entries);
    scoped_free Hedge__Warden__ContainerExit **list = xcalloc(w->container_count, sizeof *list);
    scoped_free Hedge__Idm__Exit *exits = xcalloc(w->container_count, sizeof *exits);
    Hedge__Warden__Status status = HEDGE__WARDEN__STATUS__INIT;
    status.version = WARDEN_PROTOCOL_VERSION;
    status.link = link_status(w);
    status.progress = progress(w);
    status.problem = w->broken ?: w->log_problem ?: status.problem;
    status.exits = list;
    status.n_exits = containers_list_exits(w, entries, exits);
    for (size_t i = 0; i < status.n_exits; i++)
        list[i] = &entries[i];
    Hedge__Warden__FromWarden message = HEDGE__WARDEN__FROM_WARDEN__INIT;
    message.kind_case = HEDGE__WARDEN__FROM_WARDEN__KIND_STATUS;
    message.status = &status;
    w->status_due = false;
    connection_send(w->control, &message);
}

static void send_events(struct warden *w)
{
    for (size_t i = 0; i < w->report.event_count && w->control; i++) {
        Hedge__Warden__FromWarden message = HEDGE__WARDEN__FROM_WARDEN__INIT;
        message.kind_case = HEDGE__WARDEN__FROM_WARDEN__KIND_EVENT;
        message.event = &w->report.events[i];
        connection_send(w->control, &message);
    }
    w->report.event_count = 0;
}

/* While zoned is not reading, changes fold into one later status. Events go first: they precede exits. */
void control_report(struct warden *w)
{
    if (!w->control || framed_backlog(&w->control->socket))
        return;
    send_events(w);
    if (w->control && w->status_due)
        send_status(w);
}
