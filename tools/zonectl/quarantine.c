/* quarantine and release. */
#include "tools/zonectl/verb.h"

static Hedge__V1__QuarantineRequest request = HEDGE__V1__QUARANTINE_REQUEST__INIT;
static bool pause_too;

static const struct option_spec options[] = {
    FLAG_OPTION(0, "pause", &pause_too, "stop its CPUs as well"),
    {0, "reason", "TEXT", option_text, &request.reason, "for its events, and for whoever tries to remove it"},
    {0},
};

static int quarantine(char **operands, struct err *e)
{
    request.pause = pause_too;
    struct each_target each = {"Quarantine", &request, &request.zone, .parallel = true};
    return api_call_each(&each, operands, e);
}

static int release(char **operands, struct err *e)
{
    Hedge__V1__Target target = HEDGE__V1__TARGET__INIT;
    struct each_target each = {"Release", &target, &target.target, .parallel = false};
    return api_call_each(&each, operands, e);
}

const struct verb quarantine_verb = {
    .name = "quarantine",
    .summary = "Cut zones off from the network, and keep them as they are",
    .details = "Nothing can stop, remove or enter such a zone, kubelet included, until it is released.",
    .syntax = {.options = options, .operands = "ZONE...", .least = 1, .most = ANY_NUMBER},
    .run = quarantine,
};

const struct verb release_verb = {
    .name = "release",
    .summary = "End the quarantine of zones",
    .details = "A zone that would have ended meanwhile ends now.",
    .syntax = {.operands = "ZONE...", .least = 1, .most = ANY_NUMBER},
    .run = release,
};
