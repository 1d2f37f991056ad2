#include "daemon/api/relay.h"

#include "daemon/sleep/sleep.h"
#include "daemon/warden-link.h"

static unsigned *count_of(const struct relay *relay)
{
    return relay->kind->is_exec ? &relay->zone->exec_count : &relay->zone->dial_count;
}

void relay_end(struct relay *relay, const struct err *failure)
{
    rpc_finish(relay->call, failure);
    connection_close(&relay->to_zone);
    timer_cancel(&relay->deadline);
    if (--*count_of(relay) == 0 && relay->zone->winding_down)
        zone_changed(relay->zone);
    if (!relay->is_probe)
        sleep_note_use(relay->zone);
    if (relay->container)
        container_unref(relay->container);
    zone_unwatch(relay->zone, &relay->watch);
    free(relay);
}

void relay_fail(struct relay *relay, int code, const char *why)
{
    struct err e;
    err_record(&e, code, "%s in %s: %s", relay->kind->name, relay->zone->info->name, why);
    relay_end(relay, &e);
}

static void on_zone_changed(void *owner)
{
    struct relay *relay = owner;
    const struct zone *zone = relay->zone;
    if (relay->to_zone && !zone->info->quarantine)
        return;
    if (zone->info->quarantine)
        relay_fail(relay, EBUSY, "the zone was put in quarantine");
    else if (zone_is_live(zone))
        relay_fail(relay, EIO, "the zone's warden ended, and the connection with it");
    else if (zone->info->state == ZONE_STATE(STOPPED) || zone->stuck.code)
        relay->kind->zone_stopped(relay);
}

static void on_lost(void *owner)
{
    struct relay *relay = owner;
    connection_close(&relay->to_zone);
    on_zone_changed(relay);
}

static void on_answer(void *owner, const void *message)
{
    struct relay *relay = owner;
    if (!relay->kind->answered(relay, warden_answer(message)))
        return;
    relay->held_back |= rpc_is_congested(relay->call);
    connection_pause(relay->to_zone, rpc_is_congested(relay->call));
}

static void on_client_drained(void *owner)
{
    struct relay *relay = owner;
    if (relay->to_zone)
        connection_pause(relay->to_zone, false);
}

static void want_input(void *owner)
{
    struct relay *relay = owner;
    if (relay->to_zone && !connection_backlog(relay->to_zone) && !relay->client_done)
        rpc_receive(relay->call);
}

static int pass_on(struct relay *relay, const Hedge__V1__Input *input, struct err *e)
{
    bool ends = !input || input->kind_case == INPUT(DATA_END);
    if (!ends && !relay->kind->is_exec && input->kind_case != INPUT(DATA))
        return err_set(e, EINVAL, "a connection takes only data as its input");
    if (ends && relay->input_ended)
        return 0;
    relay->input_ended |= ends;
    return api_relay_input(relay->to_zone, input, relay->kind->is_exec, e);
}

static void on_client_message(void *owner, const void *message)
{
    struct relay *relay = owner;
    struct err e;
    relay->client_done = !message;
    if (relay->to_zone && pass_on(relay, message, &e) < 0)
        relay_end(relay, &e);
    else
        want_input(relay);
}

static void on_cancelled(void *owner)
{
    relay_end(owner, NULL);
}

struct relay *relay_start(struct relay start, const Hedge__Idm__ToZone *request)
{
    static const struct rpc_observer of_client = {on_client_message, on_client_drained, on_cancelled};
    static const struct connection_observer of_zone = {on_answer, on_lost, want_input};
    unsigned most = start.kind->is_exec ? EXECS_MAX : DIALS_MAX;
    if (*count_of(&start) >= most) {
        start.zone->quota_hits.streams++;
        rpc_refuse(start.call, ENOSPC, "zone %s is running its limit of %u %ss", start.zone->info->name, most,
                   start.kind->name);
        return NULL;
    }
    struct relay *relay = xmemdup(&start, sizeof start);
    ++*count_of(relay);
    if (relay->container)
        container_ref(relay->container);
    zone_watch(relay->zone, &relay->watch, on_zone_changed, relay);
    rpc_observe(relay->call, &of_client, relay);
    struct err e;
    relay->to_zone = warden_call(relay->zone, request, &of_zone, relay, &e);
    if (!relay->to_zone) {
        relay_end(relay, &e);
        return NULL;
    }
    want_input(relay);
    return relay;
}
