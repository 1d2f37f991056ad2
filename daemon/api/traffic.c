/* Flows and Capture: zone-net's streams, passed on at the pace that the client reads. */
#include <inttypes.h>

#include "daemon/api/api.h"
#include "daemon/lookup.h"
#include "daemon/network/network.h"
#include "lib/message.h"

struct passing {
    struct rpc_call *call;
    struct connection *source;
};

static void passing_end(struct passing *passing, const struct err *failure)
{
    rpc_finish(passing->call, failure);
    connection_close(&passing->source);
    free(passing);
}

static void on_answer(void *owner, const void *message)
{
    struct passing *passing = owner;
    const Hedge__Net__Answer *answer = message;
    if (answer->kind_case == NET_ANSWER(FLOWS)) {
        rpc_send(passing->call, answer->flows);
    } else if (answer->kind_case == NET_ANSWER(CAPTURED)) {
        rpc_send(passing->call, output_of(OUTPUT, .output = answer->captured));
    } else if (answer->kind_case == NET_ANSWER(MISSED)) {
        scoped_free char *text = xasprintf("%" PRIu64 " frames were missed", answer->missed);
        rpc_send(passing->call, output_of(ERROR_OUTPUT, .error_output = message_bytes(text)));
    } else {
        struct err e = {0};
        if (answer->kind_case == NET_ANSWER(FAILURE))
            err_record(&e, answer->failure->code, "%s", answer->failure->text);
        passing_end(passing, e.code ? &e : NULL);
        return;
    }
    connection_pause(passing->source, rpc_is_congested(passing->call));
}

static void on_lost(void *owner)
{
    passing_end(owner, &(struct err){EIO, "zone-net has ended"});
}

static void on_drained(void *owner)
{
    connection_pause(((struct passing *)owner)->source, false);
}

static void on_cancelled(void *owner)
{
    passing_end(owner, NULL);
}

static void pass_on(struct rpc_call *call, struct zoned *zoned, const Hedge__Net__Request *request)
{
    static const struct connection_observer source = {.received = on_answer, .lost = on_lost};
    static const struct rpc_observer client = {.drained = on_drained, .cancelled = on_cancelled};
    struct passing *passing = xcalloc(1, sizeof *passing);
    struct err e;
    passing->call = call;
    rpc_observe(call, &client, passing);
    if (!(passing->source = network_ask(zoned, request, &source, passing, &e)))
        passing_end(passing, &(struct err){EIO, "zone-net is not running"});
}

static struct zone *find_networked(struct zoned *zoned, const char *target, struct err *e)
{
    struct zone *zone = lookup_whole_zone(zoned, target, e);
    if (zone && !zone_policy(zone))
        err_record(e, EINVAL, "zone %s has no network", zone->info->name);
    return zone && zone_policy(zone) ? zone : NULL;
}

void api_flows(struct rpc_call *call, const void *message, void *service)
{
    Hedge__V1__FlowsRequest request = *(const Hedge__V1__FlowsRequest *)message;
    struct err e = {ENOENT, ""};
    const struct zone *zone = *request.zone ? find_networked(service, request.zone, &e) : NULL;
    if (!zone && e.code != ENOENT) {
        rpc_finish(call, &e);
        return;
    }
    if (zone)
        request.zone = zone->info->id;
    pass_on(call, service, net_request(FLOWS, .flows = &request));
}

void api_capture(struct rpc_call *call, const void *message, void *service)
{
    Hedge__Net__Empty empty = HEDGE__NET__EMPTY__INIT;
    struct err e;
    const struct zone *zone = find_networked(service, ((const Hedge__V1__Target *)message)->target, &e);
    if (!zone)
        rpc_finish(call, &e);
    else if (zone->info->dialling)
        rpc_refuse(call, EINVAL, "zone %s only dials, so it has no frames to capture", zone->info->name);
    else if (!zone_is_live(zone))
        rpc_refuse(call, ESRCH, "zone %s is not running", zone->info->name);
    else
        pass_on(call, service, net_request(CAPTURE, .capture = &empty, .zone = zone->info->id));
}
