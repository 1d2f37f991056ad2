#include "network/filter/policy.h"

#include <stdio.h>

#include "lib/fingerprint.h"
#include "lib/text.h"

enum { ID_PLACE_SHIFT = 28, ID_MARK = 1U << 31 };

static uint32_t make_id(const struct placed_rule *placed)
{
    struct rule_text text = rule_format(&placed->rule);
    uint64_t print = fingerprint_add(FINGERPRINT_START, text.text, strlen(text.text));
    return ID_MARK | (placed->layer * 2 + placed->direction) << ID_PLACE_SHIFT |
           (uint32_t)((print ^ print >> 32) & ((1U << ID_PLACE_SHIFT) - 1));
}

static int add(struct policy *policy, enum layer layer, enum direction direction, const char *text,
               struct err *e)
{
    struct placed_rule placed = {.layer = layer, .direction = direction};
    if (rule_parse(text, &placed.rule, e) < 0)
        return -1;
    placed.id = make_id(&placed);
    if ((policy->count & (policy->count - 1)) == 0)
        policy->rules = xreallocarray(policy->rules, MAX(2 * policy->count, 1), sizeof placed);
    policy->rules[policy->count++] = placed;
    if (layer < (enum layer)LISTING_LAYERS && !placed.rule.denies)
        policy->summary |= SUMMARY_LISTS(layer, direction);
    if (placed.rule.host == HOST_NAME)
        policy->summary |= SUMMARY_NAMES;
    return 0;
}

static int add_list(struct policy *policy, enum layer layer, enum direction direction, char *const *texts,
                    size_t count, struct err *e)
{
    if (rules_check(texts, count, direction == INGRESS, e) < 0)
        return -1;
    for (size_t i = 0; i < count; i++)
        if (add(policy, layer, direction, texts[i], e) < 0)
            return -1;
    return 0;
}

static int add_lists(struct policy *policy, enum layer layer, const Hedge__V1__Policy *lists, struct err *e)
{
    return add_list(policy, layer, EGRESS, lists->egress, lists->n_egress, e) < 0
               ? -1
               : add_list(policy, layer, INGRESS, lists->ingress, lists->n_ingress, e);
}

static int add_hosts(struct policy *policy, enum layer layer, char *const *addresses, size_t count,
                     const char *service, struct err *e)
{
    for (size_t i = 0; i < count; i++) {
        scoped_free char *text = xasprintf("[%s]%s", addresses[i], service);
        if (add(policy, layer, EGRESS, text, e) < 0)
            return -1;
    }
    return 0;
}

static int by_id(const void *a, const void *b)
{
    uint32_t first = ((const struct placed_rule *)a)->id, second = ((const struct placed_rule *)b)->id;
    return (first > second) - (first < second);
}

/* Repeats go. Two rules that only happen to share an id are told apart. */
static void make_ids_unique(struct policy *policy)
{
    if (policy->count == 0)
        return;
    qsort(policy->rules, policy->count, sizeof *policy->rules, by_id);
    size_t kept = 1;
    for (size_t i = 1; i < policy->count; i++) {
        struct placed_rule next = policy->rules[i];
        const struct placed_rule *last = &policy->rules[kept - 1];
        if (next.id == last->id && text_equal(rule_format(&next.rule).text, rule_format(&last->rule).text) &&
            next.layer == last->layer && next.direction == last->direction)
            continue;
        next.id = MAX(next.id, last->id + 1);
        policy->rules[kept++] = next;
    }
    policy->count = kept;
}

int policy_read(const Hedge__Net__Filter *filter, struct policy *policy, struct err *e)
{
    const Hedge__Net__NodeRules *node = filter->node;
    *policy = (struct policy){0};
    /* A pod chooses its own resolver, so the node's lists trust only those that the node names. */
    int result = node->n_resolvers
                     ? add_hosts(policy, LAYER_RESOLVER, node->resolvers, node->n_resolvers, ":53", e)
                     : add_hosts(policy, LAYER_RESOLVER, filter->resolvers, filter->n_resolvers, ":53", e);
    if (result < 0 || add_lists(policy, LAYER_NODE, node->policy, e) < 0 ||
        (policy->summary & SUMMARY_LISTS(LAYER_NODE, EGRESS) &&
         add_hosts(policy, LAYER_NODE, node->resolvers, node->n_resolvers, ":53", e) < 0) ||
        add_lists(policy, LAYER_POD, filter->rules->policy, e) < 0 ||
        add_list(policy, LAYER_ACCESS, EGRESS, node->access, node->n_access, e) < 0 ||
        add_hosts(policy, LAYER_ACCESS, filter->gateways, filter->n_gateways, "/icmp", e) < 0)
        return -1;
    make_ids_unique(policy);
    return 0;
}

void policy_free(struct policy *policy)
{
    free(policy->rules);
    *policy = (struct policy){0};
}

char *policy_label(const struct placed_rule *rule)
{
    static const char *const prefixes[] = {
        [LAYER_NODE] = "node: ", [LAYER_POD] = "", [LAYER_ACCESS] = "node access: "};
    return rule->layer == LAYER_RESOLVER
               ? xstrdup("resolver")
               : xasprintf("%s%s", prefixes[rule->layer], rule_format(&rule->rule).text);
}

const char *policy_reason_label(enum reason reason)
{
    static const char *const labels[REASON_COUNT] = {
        [REASON_DEFAULT] = "default",
        [REASON_FROM_NODE] = "from the node",
        [REASON_FORGED_MAC] = "forged MAC address",
        [REASON_FORGED_ADDRESS] = "forged address",
        [REASON_FORGED_NEIGHBOUR] = "forged neighbour",
        [REASON_FORGED_ROUTER] = "acting as a router",
        [REASON_FORGED_DHCP] = "acting as a DHCP server",
        [REASON_MALFORMED] = "malformed",
        [REASON_NOT_IP] = "neither IP nor ARP",
        [REASON_OPTIONS] = "IP options or extension headers",
        [REASON_FRAGMENT] = "stray fragment",
        [REASON_UNRELATED] = "ICMP error without a flow",
        [REASON_LINK_LOCAL] = "link-local address",
        [REASON_NODE_SERVICE] = "service of the node",
        [REASON_NODE_LIST] = "node: no rule allows it",
        [REASON_POD_LIST] = "no rule allows it",
        [REASON_OTHER_RESOLVER] = "not the resolver",
        [REASON_TABLE_FULL] = "too many flows",
        [REASON_PACKET_RATE] = "packet rate",
        [REASON_SEARCHES] = "too many rules searched",
        [REASON_QUARANTINE] = "quarantine",
    };
    return labels[reason];
}

bool policy_allows_query(const struct policy *policy, const char *name, uint32_t *decided_by)
{
    bool lists_names[LAYER_COUNT] = {0}, allows[LAYER_COUNT] = {0};
    *decided_by = REASON_DEFAULT;
    for (const struct placed_rule *placed = policy->rules; placed < policy->rules + policy->count; placed++) {
        lists_names[placed->layer] |= placed->rule.host == HOST_NAME && !placed->rule.denies;
        if (!rule_matches_name(&placed->rule, name))
            continue;
        *decided_by = placed->id;
        if (placed->rule.denies)
            return false;
        allows[placed->layer] = true;
    }
    if (lists_names[LAYER_NODE] && !allows[LAYER_NODE])
        *decided_by = REASON_NODE_LIST;
    else if (lists_names[LAYER_POD] && !allows[LAYER_POD])
        *decided_by = REASON_POD_LIST;
    else
        return true;
    return false;
}

static bool is_in_range(const struct rule *rule, const struct in6_addr *address)
{
    size_t bytes = rule->prefix_length / 8U, bits = rule->prefix_length % 8U;
    return (rule->host == HOST_IPV4) == IN6_IS_ADDR_V4MAPPED(address) &&
           memcmp(&rule->address, address, bytes) == 0 &&
           (!bits || (rule->address.s6_addr[bytes] ^ address->s6_addr[bytes]) >> (8 - bits) == 0);
}

static bool covers(const struct rule *rule, const struct destination *to)
{
    if ((rule->protocol && rule->protocol != IPPROTO_TCP) ||
        (rule->first_port && (to->port < rule->first_port || to->port > rule->last_port)))
        return false;
    return rule->host == HOST_ANY ||
           (rule->host == HOST_NAME ? rule_matches_name(rule, to->name) : is_in_range(rule, &to->address));
}

bool policy_allows_dial(const struct policy *policy, const struct destination *to, uint32_t *decided_by)
{
    uint32_t allowing[LAYER_COUNT] = {0}, denying[LAYER_COUNT] = {0};
    for (const struct placed_rule *placed = policy->rules; placed < policy->rules + policy->count; placed++)
        if (placed->direction == EGRESS && covers(&placed->rule, to))
            (placed->rule.denies ? denying : allowing)[placed->layer] = placed->id;
    if (to->guard && !allowing[LAYER_ACCESS])
        *decided_by = to->guard;
    else if (denying[LAYER_NODE] || denying[LAYER_POD])
        *decided_by = denying[LAYER_NODE] ?: denying[LAYER_POD];
    else if (policy->summary & SUMMARY_LISTS(LAYER_NODE, EGRESS) && !allowing[LAYER_NODE])
        *decided_by = REASON_NODE_LIST;
    else if (policy->summary & SUMMARY_LISTS(LAYER_POD, EGRESS) && !allowing[LAYER_POD])
        *decided_by = REASON_POD_LIST;
    else {
        *decided_by = allowing[LAYER_POD] ?: allowing[LAYER_NODE] ?: allowing[LAYER_ACCESS];
        return true;
    }
    return false;
}
