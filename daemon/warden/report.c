/* The report stream: heartbeats, which zoned hears of only when they stop, and events. */
#include <string.h>

#include "daemon/warden/warden.h"
#include "lib/message.h"
#include "lib/units.h"

/* Ten events a second, in bursts of up to EVENTS_KEPT. */
#define EVENT_PRICE_NS (100 * NS_PER_MS)

/* Enough pumps to get through a full ring of the smallest frames. */
enum { GRACE_TURNS = 64 };

void report_heard(struct warden *w)
{
    w->status_due |= w->report.silent;
    w->report.silent = false;
    w->report.heard_at = w->now;
    w->report.grace_turns = 0;
}

uint64_t report_deadline(const struct warden *w)
{
    const struct report *report = &w->report;
    return report->silence_ns && !report->silent && !w->broken ? report->heard_at + report->silence_ns : 0;
}

/* Runs after the pump, so a warden that was starved itself does not blame the zone. */
void report_judge_silence(struct warden *w)
{
    uint64_t deadline = report_deadline(w);
    if (!deadline || w->now < deadline || (w->busy && w->report.grace_turns++ < GRACE_TURNS))
        return;
    w->report.silent = w->status_due = true;
}

static void take_container(struct reported_container *to, const Hedge__Idm__ContainerUsage *from)
{
    hedge__idm__container_usage__init(&to->usage);
    to->usage.container = from->container;
    to->usage.cpu_ns = from->cpu_ns;
    to->usage.memory_bytes = from->memory_bytes;
    to->usage.processes = from->processes;
    if (!from->figures)
        return;
    to->usage.figures = &to->figures;
    hedge__v1__container_figures__init(&to->figures);
    to->figures.working_set_bytes = from->figures->working_set_bytes;
    to->figures.anonymous_bytes = from->figures->anonymous_bytes;
    to->figures.page_faults = from->figures->page_faults;
    to->figures.major_page_faults = from->figures->major_page_faults;
    to->figures.written_bytes = from->figures->written_bytes;
    to->figures.written_files = from->figures->written_files;
}

static void take_traffic(Hedge__V1__Traffic *to, const Hedge__V1__Traffic *from)
{
    hedge__v1__traffic__init(to);
    to->received_bytes = from->received_bytes;
    to->receive_errors = from->receive_errors;
    to->sent_bytes = from->sent_bytes;
    to->send_errors = from->send_errors;
}

static void take_heartbeat(struct report *report, const Hedge__Idm__Heartbeat *heartbeat)
{
    report->memory_total = heartbeat->memory_total;
    report->memory_available = heartbeat->memory_available;
    report->busy_ns = heartbeat->busy_ns;
    report->steal_ns = heartbeat->steal_ns;
    report->usage_time = realtime_ns();
    report->usage = xreallocarray(report->usage, heartbeat->n_containers, sizeof *report->usage);
    report->usage_count = heartbeat->n_containers;
    for (size_t i = 0; i < heartbeat->n_containers; i++)
        take_container(&report->usage[i], heartbeat->containers[i]);
    report->has_traffic = heartbeat->traffic != NULL;
    if (heartbeat->traffic)
        take_traffic(&report->traffic, heartbeat->traffic);
    report_heard(report->warden);
}

/* While zoned is away, repeated hints must leave room for the containers' events. */
static bool is_news(const struct report *report, const Hedge__Idm__Event *event)
{
    if (event->kind <= HEDGE__IDM__EVENT__KIND__OOM_KILL)
        return containers_know(report->warden, event->container);
    for (size_t i = 0; i < report->event_count; i++)
        if (report->events[i].kind == event->kind)
            return false;
    return true;
}

static bool pay_for_event(const struct report *report, struct budget *budget, size_t most)
{
    if (report->event_count >= most) {
        budget->refusals++;
        return false;
    }
    return budget_pay(budget, report->warden->now, EVENT_PRICE_NS, most * EVENT_PRICE_NS);
}

static void count_untold(struct report *report, uint32_t count)
{
    report->untold_processes += MIN(count, UINT32_MAX - report->untold_processes);
}

/* They have a budget of their own, and leave room, so that they cannot crowd out the other events. */
static void take_process(struct report *report, const Hedge__Idm__Event *event)
{
    count_untold(report, event->untold);
    if (!pay_for_event(report, &report->process_budget, PROCESS_EVENTS_KEPT)) {
        count_untold(report, event->command.len > 0);
        return;
    }
    uint8_t *command = report->commands[report->event_count];
    Hedge__Idm__Event *kept = &report->events[report->event_count++];
    hedge__idm__event__init(kept);
    kept->kind = event->kind;
    kept->container = event->container;
    kept->command = (ProtobufCBinaryData){MIN(event->command.len, IDM_COMMAND_MAX), command};
    if (kept->command.len)
        memcpy(command, event->command.data, kept->command.len);
    kept->untold = report->untold_processes;
    report->untold_processes = 0;
}

static void take_event(struct report *report, const Hedge__Idm__Event *event)
{
    if (event->kind == HEDGE__IDM__EVENT__KIND__PROCESS_STARTED) {
        take_process(report, event);
        return;
    }
    if (!pay_for_event(report, &report->event_budget, EVENTS_KEPT))
        return;
    if (!protobuf_c_enum_descriptor_get_value(&hedge__idm__event__kind__descriptor, (int)event->kind) ||
        !is_news(report, event))
        return;
    Hedge__Idm__Event *kept = &report->events[report->event_count++];
    hedge__idm__event__init(kept);
    kept->kind = event->kind;
    kept->container = event->container;
}

static int received(void *self, const struct idm_message *untrusted_message, struct err *e)
{
    scoped_message Hedge__Idm__FromZone *message = check_message(untrusted_message, e);
    if (!message)
        return -1;
    if (message->kind_case == HEDGE__IDM__FROM_ZONE__KIND_HEARTBEAT)
        take_heartbeat(self, message->heartbeat);
    else if (message->kind_case == HEDGE__IDM__FROM_ZONE__KIND_EVENT)
        take_event(self, message->event);
    else
        return check_refuse_kind(message, "on the report stream", e);
    return IDM_CONSUMED;
}

void report_init(struct warden *w)
{
    w->report = (struct report){.receiver.received = received, .warden = w};
}
