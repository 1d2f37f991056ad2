/* A zone's rules and the node's, as one list. */
#pragma once

#include "lib/rule.h"
#include "network/bpf/layout.h"
#include "network/zone-net.h"

struct placed_rule {
    struct rule rule;
    enum layer layer;
    enum direction direction;
    uint32_t id; /* from its text and place alone, so it holds across a change of the others */
};

struct policy {
    struct placed_rule *rules;
    size_t count;
    uint32_t summary; /* the SUMMARY_ flags */
};

int policy_read(const Hedge__Net__Filter *filter, struct policy *policy, struct err *e);
void policy_free(struct policy *policy);

/* How flows name a rule, or a built-in reason. */
never_null char *policy_label(const struct placed_rule *rule);
const char *policy_reason_label(enum reason reason);

/* Whether the zone may ask for this name. `decided_by` gets a rule's id or a reason. */
bool policy_allows_query(const struct policy *policy, const char *name, uint32_t *decided_by);

/* Whether the node may connect to this for the zone. `name` is what it was looked up by, or "". `guard` is
 * what keeps zones from that address unless the node opens it, or 0. */
struct destination {
    const char *name;
    struct in6_addr address;
    uint16_t port;
    enum reason guard;
};
bool policy_allows_dial(const struct policy *policy, const struct destination *to, uint32_t *decided_by);
