#include <inttypes.h>

#include "lib/rule.h"
#include "tools/zonectl/json.h"
#include "tools/zonectl/rules.h"
#include "tools/zonectl/verb.h"

static struct given_policy given = GIVEN_POLICY_INIT;
static bool clear, json;

static const struct option_spec options[] = {
    POLICY_OPTIONS(given),
    FLAG_OPTION(0, "clear", &clear, "first remove all of its rules and limits"),
    FORMAT_OPTIONS(&json),
    {0},
};

static void show_rules(const char *direction, char *const *texts, size_t count)
{
    struct rule rule;
    struct err ignored; /* a later zoned may know more forms */
    for (size_t i = 0; i < count; i++)
        say_line("%s: %s", direction,
                 rule_parse(texts[i], &rule, &ignored) == 0 ? rule_format(&rule).text : texts[i]);
    if (count == 0)
        say_line("%s: no rules of its own", direction);
}

static void show(const Hedge__V1__Policy *policy)
{
    show_rules("egress", policy->egress, policy->n_egress);
    show_rules("ingress", policy->ingress, policy->n_ingress);
    if (policy->egress_bits_per_second)
        say_line("egress bandwidth: %" PRIu64 " bits a second", policy->egress_bits_per_second);
    if (policy->ingress_bits_per_second)
        say_line("ingress bandwidth: %" PRIu64 " bits a second", policy->ingress_bits_per_second);
    if (policy->packets_per_second)
        say_line("packet rate: %u a second", policy->packets_per_second);
}

static int policy(char **operands, struct err *e)
{
    scoped_message Hedge__V1__Zone *zone = api_get_zone(operands[0], e);
    if (!zone)
        return -1;
    if (!zone->network && !zone->dialling)
        return err_set(e, EINVAL, "zone %s has no network", zone->name);
    const Hedge__V1__Policy *former = zone->network ? zone->network->policy : zone->dialling->policy;
    Hedge__V1__Policy wanted = policy_changed(clear ? NULL : former, &given);
    if (clear || policy_is_given(&given)) {
        Hedge__V1__PolicyRequest request = HEDGE__V1__POLICY_REQUEST__INIT;
        request.zone = zone->id, request.policy = &wanted;
        scoped_message void *answer = api_call(ZONES, "SetPolicy", &request, e);
        if (!answer)
            return -1;
    }
    if (json)
        print_json(message_json(&wanted));
    else
        show(&wanted);
    return 0;
}

const struct verb policy_verb = {
    .name = "policy",
    .summary = "Show or change what a running zone's network lets through",
    .details =
        "The rules that are given replace all of the zone's own for that direction, also for open connections.\n"
        "A limit can be \"none\". The node's rules apply as well.",
    .syntax = {.options = options, .operands = "ZONE", .least = 1, .most = 1},
    .run = policy,
};
