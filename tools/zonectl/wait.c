#include "tools/zonectl/verb.h"

static int wait_for_one(char *target, struct err *e)
{
    scoped(pinned_free) struct pinned pinned = {0};
    if (api_pin(target, &pinned, e) < 0)
        return -1;
    Hedge__V1__Target request = HEDGE__V1__TARGET__INIT;
    request.target = pinned.target;
    scoped_message Hedge__V1__Exit *exit = NULL;
    while (!(exit = api_call(ZONES, "Wait", &request, e)))
        if (!api_recover(e))
            return -1;
    say("%u\n", exit->code);
    return 0;
}

static int wait_for_all(char **operands, struct err *e)
{
    return for_each_operand(operands, wait_for_one, e);
}

const struct verb wait_verb = {
    .name = "wait",
    .summary = "Wait until containers exit, and print their exit codes",
    .syntax = {.operands = "NAME...", .least = 1, .most = ANY_NUMBER},
    .run = wait_for_all,
};
