#include "daemon/warden-link.h"

#include <signal.h>

#include "daemon/events.h"
#include "daemon/life.h"
#include "daemon/liveness.h"
#include "daemon/quarantine.h"
#include "daemon/resident.h"
#include "daemon/resources/resources.h"
#include "daemon/warden-process.h"
#include "daemon/warden/launch.h"
#include "lib/log.h"
#include "lib/message.h"
#include "lib/socket.h"
#include "lib/text.h"
#include "lib/units.h"

enum {
    /* A zone that can crash its warden must not keep the node busy restarting it. */
    RESTART_INTERVAL_MS = 500,
    FINISH_TIMEOUT_MS = 10000,
    MISSED_HEARTBEATS = 2,
};

#define to_warden(kind, ...) \
    (&(Hedge__Warden__ToWarden){PROTOBUF_C_MESSAGE_INIT(&hedge__warden__to_warden__descriptor), \
                                HEDGE__WARDEN__TO_WARDEN__KIND_##kind, \
                                {__VA_ARGS__}})

static void tell(struct zone *zone, const Hedge__Warden__ToWarden *message)
{
    if (zone->warden.control)
        connection_send(zone->warden.control, message);
}

static void take_status(struct zone *zone, const Hedge__Warden__Status *status)
{
    text_make_printable(status->problem);
    for (size_t i = 0; i < status->n_exits; i++) {
        const Hedge__Warden__ContainerExit *exit = status->exits[i];
        struct container *container = container_by_number(zone, exit->container);
        if (container && exit->exit)
            container_exited(container, exit->exit, exit->time_ns);
    }
    zone->warden.link = status->link;
    zone->warden.progress = status->progress;
    if (status->link == LINK_STATE(BROKEN) && zone->zoned->settings->quarantine.on_protocol_violation)
        quarantine_trigger(zone, "it broke the IDM protocol (quarantine.on_protocol_violation)");
    if (status->link == LINK_STATE(BROKEN))
        zone_stop(zone, "it broke the IDM protocol: %.300s", status->problem);
    else if (*status->problem)
        log_warning("zone %s: %.300s", zone->info->name, status->problem);
    liveness_link_changed(zone);
}

static void take_event(struct zone *zone, const Hedge__Idm__Event *event)
{
    const struct container *container = container_by_number(zone, event->container);
    if (event->kind == HEDGE__IDM__EVENT__KIND__PROCESS_STARTED)
        events_emit_process(zone, container, event);
    else if (event->kind > HEDGE__IDM__EVENT__KIND__OOM_KILL)
        resources_take_hint(zone, event->kind);
    else if (container && event->kind == HEDGE__IDM__EVENT__KIND__OOM_KILL)
        events_emit_container(container, "container.oom");
}

static void on_control_message(void *owner, const void *received)
{
    struct zone *zone = owner;
    const Hedge__Warden__FromWarden *message = received;
    if (message->kind_case == HEDGE__WARDEN__FROM_WARDEN__KIND_STATUS) {
        take_status(zone, message->status);
    } else if (message->kind_case == HEDGE__WARDEN__FROM_WARDEN__KIND_EVENT) {
        take_event(zone, message->event);
        if (message->event->kind == HEDGE__IDM__EVENT__KIND__PROCESS_STARTED)
            return;
    } else if (message->kind_case == HEDGE__WARDEN__FROM_WARDEN__KIND_USAGE && zone->warden.usage_awaited) {
        message_free(zone->warden.usage);
        zone->warden.usage = message_copy(message->usage);
        zone->warden.usage_awaited = false;
    }
    zone_changed(zone);
}

static void on_timer(void *owner)
{
    struct zone *zone = owner;
    if (zone->warden.finishing)
        connection_close(&zone->warden.control);
    zone_changed(zone);
}

static void on_control_lost(void *owner)
{
    struct zone *zone = owner;
    struct warden *warden = &zone->warden;
    connection_close(&warden->control);
    warden->link = LINK_STATE(CONNECTING);
    warden->progress = PROGRESS(UNREPORTED);
    warden->usage_awaited = false;
    liveness_link_changed(zone);
    zone_changed(zone);
}

static struct connection *connect_to(struct zone *zone, const struct connection_observer *observer,
                                     void *owner, struct err *e)
{
    return connection_open(zone->zoned->loop, zone->socket_path, &hedge__warden__from_warden__descriptor,
                           WARDEN_ANSWER_MAX, observer, owner, e);
}

void warden_tell_settings(struct zone *zone)
{
    Hedge__Warden__Control control = HEDGE__WARDEN__CONTROL__INIT;
    control.version = WARDEN_PROTOCOL_VERSION;
    control.silence_ms = MISSED_HEARTBEATS * zone->heartbeat_ms;
    control.log_rate = zone->zoned->settings->zones.log_rate;
    tell(zone, to_warden(CONTROL, .control = &control));
}

static int take_control(struct zone *zone, struct err *e)
{
    static const struct connection_observer observer = {.received = on_control_message,
                                                        .lost = on_control_lost};
    zone->warden.control = connect_to(zone, &observer, zone, e);
    if (!zone->warden.control)
        return -1;
    warden_tell_settings(zone);
    struct container *container = NULL;
    TAILQ_FOREACH (container, &zone->containers, siblings)
        if (!LIST_EMPTY(&container->claims) || container->info->keep_unread_output)
            warden_update_hold(container);
    return 0;
}

int warden_prepare(struct zone *zone, struct err *e)
{
    zone->warden.listener = socket_listen(zone->socket_path, e);
    return zone->warden.listener < 0 ? -1 : take_control(zone, e);
}

int warden_adopt(struct zone *zone, struct err *e)
{
    return take_control(zone, e) == 0 ? 0 : warden_prepare(zone, e);
}

static void on_started(struct job *job, const struct err *failure)
{
    struct zone *zone = job->zone;
    fd_close(&zone->warden.listener);
    zone->warden.started_at = monotonic_ns();
    if (!failure)
        resident_reap(zone->zoned->loop, job->pid, "warden");
    else if (zone->info->state == ZONE_STATE(STARTING))
        zone_fail(zone, failure);
    else
        log_error("zone %s: %s", zone->info->name, failure->text);
}

bool warden_advance(struct zone *zone)
{
    struct warden *warden = &zone->warden;
    struct err e;
    if (!warden->control && !warden->finishing && warden->listener < 0) {
        if (warden_prepare(zone, &e) < 0) {
            zone_stop(zone, "its warden could not be restarted: %s", e.text);
            return false;
        }
        events_emit_zone(zone, "warden.restart", "");
        if (monotonic_ns() - warden->started_at < RESTART_INTERVAL_MS * NS_PER_MS)
            timer_set(&warden->timer, zone->zoned->loop, RESTART_INTERVAL_MS, on_timer, zone);
    }
    if (warden->listener < 0 || warden->timer || zone->working)
        return false;
    job_start(zone, NULL, warden_process_start, on_started);
    return true;
}

void warden_finish(struct zone *zone)
{
    Hedge__Idm__Empty empty = HEDGE__IDM__EMPTY__INIT;
    zone->warden.finishing = true;
    tell(zone, to_warden(FINISH, .finish = &empty));
    timer_set(&zone->warden.timer, zone->zoned->loop, FINISH_TIMEOUT_MS, on_timer, zone);
}

void warden_disconnect(struct zone *zone)
{
    struct warden *warden = &zone->warden;
    connection_close(&warden->control);
    timer_cancel(&warden->timer);
    fd_close(&warden->listener);
    message_free(warden->usage);
    *warden = (struct warden){.listener = -1, .finishing = true};
}

void warden_update_hold(struct container *container)
{
    Hedge__Warden__Hold hold = HEDGE__WARDEN__HOLD__INIT;
    hold.container = container->number;
    hold.lasting = container->info->keep_unread_output;
    hold.release = !hold.lasting;
    hold.segment = container->unread_segment;
    const struct log_claim *claim = NULL;
    LIST_FOREACH (claim, &container->claims, siblings)
        if (claim->holds && (hold.release || claim->segment < hold.segment)) {
            hold.segment = claim->segment;
            hold.release = false;
        }
    /* What was read from the segment before may not have reached the client yet. */
    hold.segment -= hold.segment > 0;
    /* Its exit waits behind its output, so a stalled reader must not keep a killed container alive. */
    hold.release |= container->killed;
    if (!container->gone)
        tell(container->zone, to_warden(HOLD, .hold = &hold));
}

void warden_forget(struct container *container)
{
    tell(container->zone, to_warden(FORGET_CONTAINER, .forget_container = container->number));
}

void warden_ask_usage(struct zone *zone)
{
    Hedge__Idm__Empty empty = HEDGE__IDM__EMPTY__INIT;
    if (!zone->warden.usage_awaited)
        tell(zone, to_warden(GET_USAGE, .get_usage = &empty));
    zone->warden.usage_awaited = zone->warden.control != NULL;
}

struct connection *warden_call(struct zone *zone, const Hedge__Idm__ToZone *request,
                               const struct connection_observer *observer, void *owner, struct err *e)
{
    struct connection *call = connect_to(zone, observer, owner, e);
    if (call)
        warden_call_send(call, request);
    else
        err_record_errno(e, EIO, "the warden of zone %s is not running", zone->info->name);
    return call;
}

void warden_call_send(struct connection *call, const Hedge__Idm__ToZone *message)
{
    connection_send(call, to_warden(CALL, .call = (Hedge__Idm__ToZone *)message));
}

const Hedge__Idm__FromZone *warden_answer(const void *received)
{
    static Hedge__Idm__Failure nonsense = {PROTOBUF_C_MESSAGE_INIT(&hedge__idm__failure__descriptor),
                                           HEDGE__IDM__FAILURE__KIND__OTHER,
                                           "the warden's answer made no sense"};
    static const Hedge__Idm__FromZone refusal = {PROTOBUF_C_MESSAGE_INIT(&hedge__idm__from_zone__descriptor),
                                                 FROM_ZONE(FAILURE),
                                                 {.failure = &nonsense}};
    const Hedge__Warden__FromWarden *message = received;
    if (message->kind_case != HEDGE__WARDEN__FROM_WARDEN__KIND_ANSWER)
        return &refusal;
    if (message->answer->kind_case == FROM_ZONE(FAILURE))
        text_make_printable(message->answer->failure->text);
    return message->answer;
}
