/* Rules, endpoints and bandwidths. */
#include "lib/endpoint.h"
#include "tests/fuzz/fuzz.h"

/* Flows name a rule by its one spelling, which has to mean the same. */
static bool check_rule(const char *text)
{
    struct err e;
    struct rule rule, again;
    if (rule_parse(text, &rule, &e) < 0)
        return false;
    require(rule_parse(rule_format(&rule).text, &again, &e) == 0);
    require(again.denies == rule.denies && again.host == rule.host && again.protocol == rule.protocol &&
            again.first_port == rule.first_port && again.last_port == rule.last_port &&
            again.prefix_length == rule.prefix_length && IN6_ARE_ADDR_EQUAL(&again.address, &rule.address) &&
            text_equal(again.name, rule.name));
    return true;
}

bool fuzz(struct input input)
{
    struct err e;
    scoped_free char *text = as_text(input);
    scoped_free char **rules = NULL;
    size_t count = 0;
    bool is_sound = rules_split(text, &rules, &count, &e) == 0;
    for (size_t i = 0; i < count; i++) {
        is_sound &= check_rule(rules[i]);
        free(rules[i]);
    }
    struct endpoint endpoint;
    return endpoint_parse(text, &endpoint, &e) == 0 || bandwidth_parse(text, &(uint64_t){0}, &e) == 0 ||
           is_sound;
}
