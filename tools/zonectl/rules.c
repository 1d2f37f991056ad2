#include "tools/zonectl/rules.h"

#include <strings.h>

#include "lib/rule.h"
#include "lib/text.h"
#include "lib/units.h"

static int add_rules(const char *text, const char *verdict, bool incoming, Hedge__V1__Policy *policy,
                     struct err *e)
{
    char ***list = incoming ? &policy->ingress : &policy->egress;
    size_t *count = incoming ? &policy->n_ingress : &policy->n_egress, first = *count;
    if (rules_split(text, list, count, e) < 0)
        return err_set(e, EINVAL, "it names no host; * is all of them");
    for (size_t i = first; i < *count; i++) {
        scoped_free char *target = (*list)[i];
        (*list)[i] = xasprintf("%s %s", verdict, target);
    }
    return rules_check(*list + first, *count - first, incoming, e);
}

int option_allow(const char *text, void *policy, struct err *e)
{
    return add_rules(text, "allow", false, policy, e);
}

int option_deny(const char *text, void *policy, struct err *e)
{
    return add_rules(text, "deny", false, policy, e);
}

int option_allow_from(const char *text, void *policy, struct err *e)
{
    return add_rules(text, "allow", true, policy, e);
}

int option_deny_from(const char *text, void *policy, struct err *e)
{
    return add_rules(text, "deny", true, policy, e);
}

int option_bandwidth(const char *text, void *given_limit, struct err *e)
{
    struct given_limit *limit = given_limit;
    *limit = (struct given_limit){.is_given = true};
    return strcasecmp(text, "none") == 0 ? 0 : bandwidth_parse(text, &limit->value, e);
}

int option_packet_rate(const char *text, void *given_limit, struct err *e)
{
    struct given_limit *limit = given_limit;
    *limit = (struct given_limit){.is_given = true};
    return strcasecmp(text, "none") == 0 ? 0 : number_parse(text, 1, PACKET_RATE_MAX, &limit->value, e);
}

bool policy_is_given(const struct given_policy *given)
{
    return given->policy.n_egress || given->policy.n_ingress || given->egress_bandwidth.is_given ||
           given->ingress_bandwidth.is_given || given->packet_rate.is_given;
}

Hedge__V1__Policy policy_changed(const Hedge__V1__Policy *former, const struct given_policy *given)
{
    Hedge__V1__Policy policy = former ? *former : (Hedge__V1__Policy)HEDGE__V1__POLICY__INIT;
    if (given->policy.n_egress)
        policy.egress = given->policy.egress, policy.n_egress = given->policy.n_egress;
    if (given->policy.n_ingress)
        policy.ingress = given->policy.ingress, policy.n_ingress = given->policy.n_ingress;
    if (given->egress_bandwidth.is_given)
        policy.egress_bits_per_second = given->egress_bandwidth.value;
    if (given->ingress_bandwidth.is_given)
        policy.ingress_bits_per_second = given->ingress_bandwidth.value;
    if (given->packet_rate.is_given)
        policy.packets_per_second = (uint32_t)given->packet_rate.value;
    return policy;
}
