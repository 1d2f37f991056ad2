#include "tools/zonectl/verb.h"

static bool force;

static const struct option_spec options[] = {
    FLAG_OPTION('f', "force", &force, "kill what still runs, and accept what is already gone"),
    {0},
};

static int rm(char **operands, struct err *e)
{
    Hedge__V1__RemoveRequest request = HEDGE__V1__REMOVE_REQUEST__INIT;
    request.force = force;
    struct each_target each = {"Remove", &request, &request.target, .parallel = force,
                               .missing_is_fine = force};
    return api_call_each(&each, operands, e);
}

const struct verb rm_verb = {
    .name = "rm",
    .summary = "Remove zones or containers, with their logs and what they wrote",
    .syntax = {.options = options,
               .docker_only = "-v --volumes -l --link",
               .operands = "NAME...",
               .least = 1,
               .most = ANY_NUMBER},
    .run = rm,
};
