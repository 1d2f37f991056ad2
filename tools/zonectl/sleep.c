/* sleep and wake. */
#include "tools/zonectl/verb.h"

static int call_each(const char *method, char **operands, struct err *e)
{
    Hedge__V1__Target target = HEDGE__V1__TARGET__INIT;
    return api_call_each(&(struct each_target){method, &target, &target.target, .parallel = true}, operands,
                         e);
}

static int put_to_sleep(char **operands, struct err *e)
{
    return call_each("Sleep", operands, e);
}

static int wake(char **operands, struct err *e)
{
    return call_each("Wake", operands, e);
}

const struct verb sleep_verb = {
    .name = "sleep",
    .summary = "Save zones to the node's disk, and give their memory back",
    .details = "The next packet, exec or stop wakes one.",
    .syntax = {.operands = "ZONE...", .least = 1, .most = ANY_NUMBER},
    .run = put_to_sleep,
};

const struct verb wake_verb = {
    .name = "wake",
    .summary = "Let sleeping zones go on",
    .syntax = {.operands = "ZONE...", .least = 1, .most = ANY_NUMBER},
    .run = wake,
};
