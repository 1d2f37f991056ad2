/* Dial: a TCP connection that is made inside a zone. */
#include "daemon/api/relay.h"
#include "daemon/lookup.h"
#include "daemon/warden-link.h"

enum { CONNECT_TIMEOUT_MS = 30000 };

static void on_zone_stopped(struct relay *dial)
{
    relay_fail(dial, ESRCH, "the zone has stopped");
}

static void on_deadline(void *owner)
{
    relay_fail(owner, ETIMEDOUT, "the connection was not made within 30 s");
}

static bool on_answer(struct relay *dial, const Hedge__Idm__FromZone *answer)
{
    Hedge__V1__Empty empty = HEDGE__V1__EMPTY__INIT;
    switch (answer->kind_case) {
    case FROM_ZONE(CONNECTED):
        timer_cancel(&dial->deadline);
        api_send_started(dial->call, dial->zone, NULL, 0);
        return true;
    case FROM_ZONE(OUTPUT):
        rpc_send(dial->call, output_of(OUTPUT, .output = answer->output));
        return true;
    case FROM_ZONE(OUTPUT_END):
        rpc_send(dial->call, output_of(OUTPUT_END, .output_end = &empty));
        return true;
    case FROM_ZONE(DONE):
        relay_end(dial, NULL);
        return false;
    case FROM_ZONE(FAILURE):
        relay_fail(dial, EIO, answer->failure->text);
        return false;
    default:
        relay_fail(dial, EIO, "the zone's answer made no sense");
        return false;
    }
}

static int dial_check(const Hedge__V1__Input *input, struct err *e)
{
    if (input->kind_case != INPUT(DIAL))
        return err_set(e, EINVAL, "the first message of a dial must be `dial`");
    if (input->dial->port == 0 || input->dial->port > UINT16_MAX)
        return err_set(e, EINVAL, "%u is not a port", input->dial->port);
    return 0;
}

void api_dial(struct rpc_call *call, const void *message, void *service)
{
    static const struct relay_kind kind = {"dial", false, on_answer, on_zone_stopped};
    const Hedge__V1__Input *input = message;
    struct target target;
    struct err e;
    if (dial_check(input, &e) < 0 || lookup_target(service, input->dial->zone, &target, &e) < 0 ||
        zone_check_running(target.zone, &e) < 0) {
        rpc_finish(call, &e);
        return;
    }
    Hedge__Idm__Dial request = HEDGE__IDM__DIAL__INIT;
    request.port = input->dial->port;
    struct relay *dial = relay_start((struct relay){.kind = &kind, .call = call, .zone = target.zone},
                                     to_zone(DIAL, .dial = &request));
    if (dial)
        timer_set(&dial->deadline, target.zone->zoned->loop, CONNECT_TIMEOUT_MS, on_deadline, dial);
}
