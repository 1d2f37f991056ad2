/* A zone's limits: whether the node can give them, at its start and later. */
#include <stdio.h>

#include "daemon/events.h"
#include "daemon/records.h"
#include "daemon/resources/internal.h"
#include "lib/message.h"
#include "lib/units.h"
#include "lib/zone-limits.h"

#define PINNING(name) HEDGE__V1__RESIZE_REQUEST__PINNING_##name

uint64_t resources_boot_memory(const Hedge__V1__Zone *info)
{
    return info->elastic ? ZONE_MEMORY_LEAST : info->memory_bytes;
}

uint32_t resources_usual_cpus(const struct zone *zone)
{
    const Hedge__V1__Terms *terms = zone->info->terms;
    uint32_t most = howmany(zone->info->cpu_millis, 1000);
    if (!terms || !terms->unlimited_cpus)
        return most;
    return (uint32_t)MIN(
        MAX(zone->zoned->settings->zones.cpus, howmany((uint64_t)terms->cpu_request_millis, 1000)), most);
}

static int settle_memory(const struct memory_account *account, Hedge__V1__Zone *info, struct err *e)
{
    uint64_t most = MAX(account->for_zones, ZONE_MEMORY_LEAST);
    if (info->terms && info->elastic)
        info->memory_bytes = info->terms->unlimited_memory ? most : MIN(info->memory_bytes, most);
    if (info->memory_bytes < ZONE_MEMORY_LEAST)
        return err_set(e, EINVAL, "%s is too little memory: a zone needs at least %s",
                       size_format(info->memory_bytes).text, size_format(ZONE_MEMORY_LEAST).text);
    if (info->memory_bytes > MAX(most, info->largest_memory_bytes))
        return err_set(e, ENOMEM, "not enough memory: %s is wanted and the node has %s for all zones",
                       size_format(info->memory_bytes).text, size_format(account->for_zones).text);
    info->memory_bytes = roundup(info->memory_bytes, MIB);
    info->largest_memory_bytes = MAX(info->largest_memory_bytes, info->memory_bytes);
    return 0;
}

static int settle_cpus(const struct zoned *zoned, Hedge__V1__Zone *info, struct err *e)
{
    uint32_t most = MIN((uint32_t)CPU_COUNT(&zoned->resources.topology.online), ZONE_CPUS_MAX);
    uint32_t pluggable = (uint32_t)MIN(zoned->settings->resources.pluggable_cpus, most);
    const Hedge__V1__Terms *terms = info->terms;
    if (terms && terms->unlimited_cpus) {
        uint64_t usual = MAX(zoned->settings->zones.cpus, howmany((uint64_t)terms->cpu_request_millis, 1000));
        info->cpu_millis = 1000 * (info->possible_cpus ?: (uint32_t)MIN(MAX(usual, pluggable), most));
    } else if (terms) {
        info->cpu_millis = MIN(info->cpu_millis, most * 1000);
    }
    if (info->cpu_millis < CPU_MILLIS_LEAST || info->cpu_millis > most * 1000)
        return err_set(e, EINVAL, "a zone on this node can have from 0.01 to %u CPUs, not %g", most,
                       info->cpu_millis / 1000.0);
    uint32_t needed = howmany(info->cpu_millis, 1000);
    /* A driver zone is replaced to change its size, and each spare CPU would slow its boot. */
    info->possible_cpus = info->possible_cpus ?: info->is_driver ? needed : MAX(needed, pluggable);
    if (needed > info->possible_cpus)
        return err_set(e, ENOTSUP,
                       "zone %s was started with room for %u CPUs (resources.pluggable_cpus), not %u",
                       info->name, info->possible_cpus, needed);
    return 0;
}

static int check_requests(const struct memory_account *account, uint64_t before, uint64_t after,
                          struct err *e)
{
    if (after <= before || account->requested - before + after <= account->for_zones)
        return 0;
    return err_set(e, ENOMEM,
                   "not enough memory: %s is requested, and other zones have been promised %s of %s",
                   size_format(after).text, size_format(account->requested - before).text,
                   size_format(account->for_zones).text);
}

int resources_check_request(struct zone *zone, uint64_t more, struct err *e)
{
    uint64_t before = memory_request_of(zone, 0), after = memory_request_of(zone, more);
    struct memory_account account;
    if (after == before)
        return 0;
    return resources_account(zone->zoned, &account, e) < 0 ? -1 : check_requests(&account, before, after, e);
}

/* The node with the most memory that is neither held nor promised, if the zone fits it. */
static bool choose_node(struct zoned *zoned, const Hedge__V1__Zone *info, uint64_t request, uint32_t *chosen)
{
    struct xen_topology *topology = &zoned->resources.topology;
    struct xen_domains domains;
    struct err ignored; /* it then prefers none */
    if (topology->node_count < 2 || xen_read_topology(zoned->xen, topology, &ignored) < 0 ||
        xen_list_domains(zoned->xen, &domains, &ignored) < 0)
        return false;
    const struct zone *zone = NULL;
    TAILQ_FOREACH (zone, &zoned->zones, siblings) {
        const struct xen_domain *domain = xen_domains_find(&domains, &zone->uuid);
        uint64_t held = domain ? domain->memory : 0, due = MAX(memory_request_of(zone, 0), held) - held;
        uint64_t *room =
            &topology->free_memory[zone->info->n_numa_node ? zone->info->numa_node[0] % XEN_NODES_MAX : 0];
        *room -= zone->info->n_numa_node ? MIN(due, *room) : 0;
    }
    free(domains.items);
    bool has_limit = !info->terms || !info->terms->unlimited_cpus, found = false;
    uint32_t millis = has_limit ? info->cpu_millis : MAX(info->terms->cpu_request_millis, 1);
    for (uint32_t node = 0; node < topology->node_count; node++) {
        cpu_set_t cpus = xen_cpus_of_node(topology, node);
        if ((uint32_t)CPU_COUNT(&cpus) * 1000 >= millis && topology->free_memory[node] >= request) {
            request = topology->free_memory[node] + 1;
            *chosen = node;
            found = true;
        }
    }
    return found;
}

int resources_admit(struct zoned *zoned, Hedge__V1__Zone *info, struct err *e)
{
    struct memory_account account;
    if (resources_account(zoned, &account, e) < 0 || settle_memory(&account, info, e) < 0 ||
        settle_cpus(zoned, info, e) < 0)
        return -1;
    uint64_t request = memory_request_of(&(struct zone){.info = info}, 0);
    if (check_requests(&account, 0, request, e) < 0)
        return -1;
    uint32_t node = 0;
    if (choose_node(zoned, info, request, &node)) {
        info->numa_node = xmemdup(&node, sizeof node);
        info->n_numa_node = 1;
    }
    return 0;
}

int resources_find_boot_memory(struct zoned *zoned, const Hedge__V1__Zone *info, struct err *e)
{
    return resources_find_memory(zoned, resources_boot_memory(info), e);
}

static int check_lowering(const Hedge__V1__Zone *info, struct err *e)
{
    uint64_t kept = (info->largest_memory_bytes - info->memory_bytes) / MEMORY_KEPT_ONE_IN / MIB * MIB;
    if (info->terms || info->memory_bytes >= ZONE_MEMORY_LEAST + kept)
        return 0;
    return err_set(e, EINVAL, "%s is too little memory: a zone that could have %s needs at least %s",
                   size_format(info->memory_bytes).text, size_format(info->largest_memory_bytes).text,
                   size_format(ZONE_MEMORY_LEAST + kept).text);
}

/* `wanted` is a shallow copy of the zone's. */
static int check_new_size(struct zone *zone, Hedge__V1__Zone *wanted, struct err *e)
{
    struct memory_account account;
    if (resources_account(zone->zoned, &account, e) < 0 || settle_memory(&account, wanted, e) < 0 ||
        check_lowering(wanted, e) < 0 || settle_cpus(zone->zoned, wanted, e) < 0)
        return -1;
    uint64_t after = memory_request_of(&(struct zone){.info = wanted, .containers = zone->containers}, 0);
    if (check_requests(&account, memory_request_of(zone, 0), after, e) < 0)
        return -1;
    uint64_t growth = MAX(wanted->memory_bytes, zone->info->memory_bytes) - zone->info->memory_bytes;
    return wanted->elastic || !growth ? 0 : resources_find_memory(zone->zoned, growth, e);
}

static void take_size(struct zone *zone, const Hedge__V1__Zone *wanted)
{
    Hedge__V1__Zone *info = zone->info;
    uint64_t memory_before = info->memory_bytes;
    scoped_message Hedge__V1__Terms *terms_before = info->terms;
    info->terms = wanted->terms ? message_copy(wanted->terms) : NULL;
    info->memory_bytes = wanted->memory_bytes;
    info->largest_memory_bytes = wanted->largest_memory_bytes;
    info->cpu_millis = wanted->cpu_millis;
    records_note_zone(zone);
    char text[80];
    snprintf(text, sizeof text, "%s, %g CPUs", size_format(info->memory_bytes).text,
             info->cpu_millis / 1000.0);
    events_emit_change(zone, "zone.resize", text);
    zone->resources.vcpus = 0;
    cpus_advance(zone);
    memory_limit_changed(zone, memory_before);
}

int resources_resize(struct zone *zone, const Hedge__V1__ResizeRequest *request, struct err *e)
{
    Hedge__V1__Zone wanted = *zone->info;
    wanted.memory_bytes = request->memory_bytes ?: wanted.memory_bytes;
    wanted.cpu_millis = request->cpu_millis ?: wanted.cpu_millis;
    Hedge__V1__Terms terms;
    if (request->terms) {
        wanted.terms = request->terms;
    } else if (wanted.terms) {
        terms = *wanted.terms;
        terms.unlimited_memory &= !request->memory_bytes;
        terms.unlimited_cpus &= !request->cpu_millis;
        wanted.terms = &terms;
    }
    bool resizes = request->memory_bytes || request->cpu_millis || request->terms;
    bool repins = request->pinning_case != PINNING(_NOT_SET);
    cpu_set_t cpus = {0};
    if ((resizes && check_new_size(zone, &wanted, e) < 0) ||
        (repins && request->pinning_case != PINNING(UNPIN) &&
         pins_choose_manual(zone, request, &cpus, e) < 0) ||
        (repins && pins_set_manual(zone, &cpus, e) < 0))
        return -1;
    zone->resources.refusal = (struct err){0};
    if (resizes)
        take_size(zone, &wanted);
    pins_review(zone->zoned);
    zone_changed(zone);
    return 0;
}
