#include "network/names/leases.h"

#include <stdio.h>

#include "lib/units.h"
#include "network/filter/maps.h"

/* A program needs a moment between the answer and its connection, also with a TTL of 0. */
enum { GRACE_SECONDS = 5, TTL_MAX = 24 * 3600 };

static bool has_run_out(const struct learnt *entry, uint64_t now)
{
    for (size_t i = 0; i < LEASES_PER_ADDRESS; i++)
        if (entry->leases[i].until_ns > now)
            return false;
    return true;
}

static void purge(int map, uint64_t now)
{
    struct address key, next;
    for (bool more = bpf_map_get_next_key(map, NULL, &next) == 0; more;) {
        key = next;
        more = bpf_map_get_next_key(map, &key, &next) == 0;
        struct learnt entry;
        if (bpf_map_lookup_elem(map, &key, &entry) == 0 && has_run_out(&entry, now))
            bpf_map_delete_elem(map, &key);
    }
}

/* The rule's own, or else the one that ends first. */
static struct lease *choose_lease(struct learnt *entry, uint32_t rule)
{
    struct lease *chosen = entry->leases;
    for (struct lease *lease = chosen; lease < entry->leases + LEASES_PER_ADDRESS; lease++) {
        if (lease->rule == rule)
            return lease;
        chosen = lease->until_ns < chosen->until_ns ? lease : chosen;
    }
    *chosen = (struct lease){.rule = rule};
    return chosen;
}

bool leases_grant(int map, const struct dns_address *address, uint32_t rule, const char *name)
{
    static uint64_t purged_ns;
    struct address key = address_for_filter(address->address);
    struct learnt entry = {0};
    uint64_t now = monotonic_ns();
    bpf_map_lookup_elem(map, &key, &entry);
    struct lease *lease = choose_lease(&entry, rule);
    lease->until_ns = MAX(lease->until_ns, now + (MIN(address->ttl, TTL_MAX) + GRACE_SECONDS) * NS_PER_S);
    snprintf(entry.name, sizeof entry.name, "%s", name);
    if (bpf_map_update_elem(map, &key, &entry, BPF_ANY) == 0)
        return true;
    if (now - purged_ns < NS_PER_S)
        return false;
    purge(map, purged_ns = now);
    return bpf_map_update_elem(map, &key, &entry, BPF_ANY) == 0;
}
