#include <signal.h>

#include "lib/signals.h"
#include "tools/zonectl/verb.h"

static int number = SIGKILL;

static int option_signal(const char *text, void *target, struct err *e)
{
    return signal_parse(text, target, e);
}

static const struct option_spec options[] = {
    {'s', "signal", "SIGNAL", option_signal, &number, "by name or number (default: KILL)"},
    {0},
};

static int send_signal(char **operands, struct err *e)
{
    Hedge__V1__KillRequest request = HEDGE__V1__KILL_REQUEST__INIT;
    request.signal = number;
    struct each_target each = {"Kill", &request, &request.target, .parallel = false};
    return api_call_each(&each, operands, e);
}

const struct verb kill_verb = {
    .name = "kill",
    .summary = "Send a signal to containers",
    .syntax = {.options = options, .operands = "NAME...", .least = 1, .most = ANY_NUMBER},
    .run = send_signal,
};
