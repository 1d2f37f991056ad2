#include "network/filter/trie.h"

#include <string.h>

#include "network/filter/maps.h"

struct range {
    struct policy_key key;
    struct policy_rule rule;
};

static struct policy_rule rule_for_filter(const struct placed_rule *placed)
{
    return (struct policy_rule){.id = placed->id,
                                .first_port = placed->rule.first_port,
                                .last_port = placed->rule.last_port,
                                .protocol = placed->rule.protocol,
                                .layer = placed->layer,
                                .denies = placed->rule.denies};
}

static int put(int map, struct policy_key key, struct policy_rule rule, struct err *e)
{
    return bpf_map_update_elem(map, &key, &rule, BPF_ANY) < 0 ? err_sys(e, "store a rule") : 0;
}

static int put_numbered(int map, enum policy_part part, uint32_t number, struct policy_rule rule,
                        struct err *e)
{
    return put(map, (struct policy_key){POLICY_PART_BITS + ADDRESS_BITS, part, {{number}}}, rule, e);
}

static size_t list_ranges(const struct policy *policy, struct range *ranges)
{
    size_t count = 0;
    for (const struct placed_rule *placed = policy->rules; placed < policy->rules + policy->count; placed++) {
        const struct rule *rule = &placed->rule;
        struct range range = {{POLICY_PART_BITS + rule->prefix_length, 0, address_for_filter(rule->address)},
                              rule_for_filter(placed)};
        range.key.part = PART_IPV4 + placed->direction;
        if (rule->host == HOST_IPV4 || rule->host == HOST_ANY)
            ranges[count++] = range;
        range.key.part = PART_IPV6 + placed->direction;
        if (rule->host == HOST_IPV6 || rule->host == HOST_ANY)
            ranges[count++] = range;
    }
    return count;
}

/* A range comes before those in it. */
static int in_nesting_order(const void *a, const void *b)
{
    const struct policy_key *first = a, *second = b;
    return (int)(first->part - second->part)
               ?: memcmp(&first->address, &second->address, sizeof first->address) ?: (int)(first->bits - second->bits);
}

static bool encloses(const struct policy_key *outer, const struct policy_key *inner)
{
    const uint8_t *a = (const uint8_t *)&outer->address, *b = (const uint8_t *)&inner->address;
    uint32_t bits = outer->bits - POLICY_PART_BITS;
    return outer->part == inner->part && outer->bits <= inner->bits && memcmp(a, b, bits / 8) == 0 &&
           (bits % 8 == 0 || (a[bits / 8] ^ b[bits / 8]) >> (8 - bits % 8) == 0);
}

/* Each leads on to the nearest before it that encloses it, so a search meets only the rules for its address.
 * They are numbered from 1. */
static int put_ranges(int map, struct range *ranges, size_t count, struct err *e)
{
    scoped_free bool *is_stored = xcalloc(count + 1, sizeof *is_stored);
    qsort(ranges, count, sizeof *ranges, in_nesting_order);
    for (size_t i = 0; i < count; i++) {
        uint32_t next = (uint32_t)i;
        while (next && !encloses(&ranges[next - 1].key, &ranges[i].key))
            next = ranges[next - 1].rule.next;
        ranges[i].rule.next = next;
        if (put(map, ranges[i].key, ranges[i].rule, e) < 0 ||
            (next && !is_stored[next] && put_numbered(map, PART_NEXT, next, ranges[next - 1].rule, e) < 0))
            return -1;
        is_stored[next] = true;
    }
    return 0;
}

int trie_make(const struct policy *policy, struct err *e)
{
    scoped_fd int map = maps_make(BPF_MAP_TYPE_LPM_TRIE, "policy", sizeof(struct policy_key),
                                  sizeof(struct policy_rule), POLICY_ENTRIES_MAX, e);
    scoped_free struct range *ranges = xcalloc(2 * policy->count + 1, sizeof *ranges);
    if (map < 0 || put_ranges(map, ranges, list_ranges(policy, ranges), e) < 0 ||
        put_numbered(map, PART_SUMMARY, 0, (struct policy_rule){.id = policy->summary}, e) < 0)
        return -1;
    for (const struct placed_rule *placed = policy->rules; placed < policy->rules + policy->count; placed++)
        if (placed->rule.host == HOST_NAME && !placed->rule.denies &&
            put_numbered(map, PART_NAME, placed->id, rule_for_filter(placed), e) < 0)
            return -1;
    return fd_take(&map);
}
