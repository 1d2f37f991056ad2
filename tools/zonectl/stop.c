#include "tools/zonectl/verb.h"

static uint32_t grace_ms = DEFAULT_GRACE_MS;

static const struct option_spec options[] = {
    {'t', "timeout", "SECONDS", option_duration, &grace_ms, "how long to wait before SIGKILL (default: 10)"},
    {0, "time", "SECONDS", option_duration, &grace_ms, NULL},
    {0},
};

static int stop(char **operands, struct err *e)
{
    Hedge__V1__StopRequest request = HEDGE__V1__STOP_REQUEST__INIT;
    request.grace_ms = grace_ms;
    struct each_target each = {"Stop", &request, &request.target, .parallel = true};
    return api_call_each(&each, operands, e);
}

const struct verb stop_verb = {
    .name = "stop",
    .summary = "Stop zones or containers: with their stop signal, then with SIGKILL",
    .syntax = {.options = options,
               .docker_only = "-s --signal",
               .operands = "NAME...",
               .least = 1,
               .most = ANY_NUMBER},
    .run = stop,
};
