/* Weights and caps, and the sampling of loads, which runs only while some zone is busy. */
#include "daemon/life.h"
#include "daemon/resources/internal.h"
#include "lib/log.h"
#include "lib/units.h"

enum { SAMPLE_INTERVAL_MS = 1000, CENSUS_INTERVAL_MS = 10000, BUSY_MILLIS = 300 };
#define SAMPLING_LASTS_NS (10 * NS_PER_S)

/* With less, a pod that requests nothing could miss its heartbeats beside a busy root zone. */
enum { WEIGHT_LEAST = 16 };

static bool has_own_work(const struct zone *zone)
{
    const struct container *container = NULL;
    TAILQ_FOREACH (container, &zone->containers, siblings)
        if (container->info->state == CONTAINER_STATE(STARTING))
            return true;
    return zone->info->state == ZONE_STATE(STARTING) || zone->winding_down;
}

/* Xen weighs each vCPU, so the request is spread over them. */
static uint16_t weight_of(const struct zone *zone)
{
    if (!zone->info->terms || has_own_work(zone))
        return XEN_USUAL_WEIGHT;
    uint64_t vcpus = zone->resources.vcpus ?: resources_usual_cpus(zone);
    uint64_t weight = (uint64_t)zone->info->terms->cpu_request_millis * XEN_USUAL_WEIGHT / (1000 * vcpus);
    return (uint16_t)MIN(MAX(weight, WEIGHT_LEAST), XEN_USUAL_WEIGHT);
}

/* Starting and flushing have deadlines, and on a small share of a CPU they would take minutes. */
static uint16_t cap_of(const struct zone *zone)
{
    uint32_t millis = has_own_work(zone) ? roundup(zone->info->cpu_millis, 1000) : zone->info->cpu_millis;
    uint32_t usable =
        MIN(zone->info->possible_cpus, (uint32_t)CPU_COUNT(&zone->resources.pinned) ?: UINT32_MAX);
    return millis >= usable * 1000 ? 0 : (uint16_t)howmany(millis, 10);
}

void cpus_put_last(struct zone *zone)
{
    struct err ignored; /* it then has the usual share */
    xen_schedule_domain(zone->zoned->xen, zone->info->domain, WEIGHT_LEAST, 0, &ignored);
}

static bool can_gain_by_plugging(const struct zone *zone)
{
    return is_managed(zone) && zone->info->terms && zone->info->possible_cpus > 1;
}

/* A zone plugs its vCPUs itself, and one that is starved, or not ours, does so without a hint. */
static void on_census_due(void *owner)
{
    struct zoned *zoned = owner;
    struct xen_domains domains;
    struct err e;
    if (xen_list_domains(zoned->xen, &domains, &e) < 0) {
        log_error("%s", e.text);
        return;
    }
    struct zone *zone = NULL;
    TAILQ_FOREACH (zone, &zoned->zones, siblings) {
        const struct xen_domain *domain =
            can_gain_by_plugging(zone) ? xen_domains_find(&domains, &zone->uuid) : NULL;
        if (!domain)
            continue;
        zone->resources.vcpus = MAX(domain->vcpus, 1);
        cpus_advance(zone);
    }
    free(domains.items);
}

void cpus_advance(struct zone *zone)
{
    struct zone_resources *resources = &zone->resources;
    struct zoned *zoned = zone->zoned;
    if (can_gain_by_plugging(zone) && !zoned->resources.census)
        timer_set(&zoned->resources.census, zoned->loop, CENSUS_INTERVAL_MS, on_census_due, zoned);
    uint16_t weight = weight_of(zone), cap = cap_of(zone);
    if (weight == resources->weight && cap == resources->cap)
        return;
    struct err e;
    if (xen_schedule_domain(zone->zoned->xen, zone->info->domain, weight, cap, &e) < 0 && e.code != ESRCH)
        zone_fail(zone, &e);
    resources->weight = weight;
    resources->cap = cap;
}

static uint32_t smoothed_load(uint32_t before, uint64_t *last_cpu_ns, uint64_t cpu_ns, uint64_t elapsed_ns)
{
    uint64_t used_ns = elapsed_ns && *last_cpu_ns ? cpu_ns - MIN(*last_cpu_ns, cpu_ns) : 0;
    *last_cpu_ns = cpu_ns;
    return (uint32_t)((before + used_ns * 1000 / (elapsed_ns ?: 1)) / 2);
}

/* Returns whether it needs further looks. */
static bool sample_zone(struct zone *zone, const struct xen_domain *domain, uint64_t elapsed_ns)
{
    struct zone_resources *resources = &zone->resources;
    bool is_pinned = zone->info->pin && zone->info->pin->reason == PIN_REASON(BUSY);
    resources->vcpus = MAX(domain->vcpus, 1);
    resources->load_millis =
        smoothed_load(resources->load_millis, &resources->cpu_ns, domain->cpu_ns, elapsed_ns);
    uint32_t vcpus = MIN(resources->vcpus, howmany(zone->info->cpu_millis, 1000));
    resources->busy_cpus =
        busyness_wants_pin(&resources->busyness, resources->load_millis, vcpus, is_pinned) ? vcpus : 0;
    cpus_advance(zone);
    return is_pinned || resources->busyness.resting_samples || resources->load_millis >= BUSY_MILLIS;
}

static void on_sample_due(void *owner)
{
    struct zoned *zoned = owner;
    struct node_resources *node = &zoned->resources;
    struct xen_domains domains;
    struct err e;
    if (xen_list_domains(zoned->xen, &domains, &e) < 0) {
        log_error("%s", e.text);
        return;
    }
    uint64_t now = monotonic_ns(), elapsed_ns = node->sampled_at ? now - node->sampled_at : 0;
    bool goes_on = now - node->hinted_at < SAMPLING_LASTS_NS;
    node->root_load_millis =
        smoothed_load(node->root_load_millis, &node->root_cpu_ns, domains.items[0].cpu_ns, elapsed_ns);
    struct zone *zone = NULL;
    TAILQ_FOREACH (zone, &zoned->zones, siblings) {
        const struct xen_domain *domain = is_managed(zone) ? xen_domains_find(&domains, &zone->uuid) : NULL;
        if (domain)
            goes_on |= sample_zone(zone, domain, elapsed_ns);
    }
    free(domains.items);
    pins_review(zoned);
    node->sampled_at = goes_on ? now : 0;
    if (goes_on)
        timer_set(&node->sampler, zoned->loop, SAMPLE_INTERVAL_MS, on_sample_due, zoned);
}

void cpus_start_sampling(struct zoned *zoned)
{
    zoned->resources.hinted_at = monotonic_ns();
    if (!zoned->resources.sampler)
        timer_set(&zoned->resources.sampler, zoned->loop, 0, on_sample_due, zoned);
}
