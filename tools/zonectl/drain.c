#include "tools/zonectl/verb.h"

static uint32_t grace_ms = DEFAULT_GRACE_MS;
static bool undo;

static const struct option_spec options[] = {
    {'t', "timeout", "SECONDS", option_duration, &grace_ms, "how long to wait before SIGKILL (default: 10)"},
    FLAG_OPTION(0, "undo", &undo, "let zones start again"),
    {0},
};

static int drain(char **operands, struct err *e)
{
    (void)operands;
    Hedge__V1__DrainRequest request = HEDGE__V1__DRAIN_REQUEST__INIT;
    request.grace_ms = grace_ms;
    request.undo = undo;
    scoped_message void *answer = NULL;
    while (!(answer = api_call(ZONES, "Drain", &request, e)))
        if (!api_recover(e))
            return -1;
    return 0;
}

const struct verb drain_verb = {
    .name = "drain",
    .summary = "Stop all zones and start no more, as a shutdown does",
    .details =
        "It lasts until --undo or the next boot; then zones with --restart come back. Zones in quarantine stay.",
    .syntax = {.options = options},
    .run = drain,
};
