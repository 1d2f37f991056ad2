/* Carries out the pin plan: with Xen's claims, or on a stock Xen with plain affinity. */
#include "daemon/events.h"
#include "daemon/records.h"
#include "daemon/resources/internal.h"
#include "lib/log.h"
#include "lib/message.h"

static Hedge__V1__Pin__Reason reason_of(const struct zone *zone)
{
    return zone->info->pin ? zone->info->pin->reason : PIN_REASON(NONE);
}

static struct tenant describe(const struct zone *zone)
{
    const Hedge__V1__Zone *info = zone->info;
    if (!is_managed(zone))
        return (struct tenant){0};
    return (struct tenant){
        .node = info->n_numa_node ? info->numa_node[0] : XEN_ANY_NODE,
        .request_millis = info->terms ? MIN(info->terms->cpu_request_millis, info->cpu_millis) : 0,
        .load_millis = zone->resources.load_millis,
        .guaranteed_cpus = info->terms ? info->terms->guaranteed_cpus : 0,
        .busy_cpus = zone->resources.busy_cpus,
        .reason = reason_of(zone),
        .cpus = zone->resources.pinned,
    };
}

cpu_set_t resources_pinned_cpus(const struct zoned *zoned)
{
    cpu_set_t pinned = {0};
    const struct zone *zone = NULL;
    TAILQ_FOREACH (zone, &zoned->zones, siblings)
        CPU_OR(&pinned, &pinned, &zone->resources.pinned);
    return pinned;
}

static void note_pin(struct zone *zone, Hedge__V1__Pin__Reason reason, const cpu_set_t *cpus)
{
    Hedge__V1__Pin pin = HEDGE__V1__PIN__INIT;
    scoped_free char *list = cpu_list_format(cpus);
    pin.reason = reason;
    pin.cpus = list;
    message_free(zone->info->pin);
    zone->info->pin = *list ? message_copy(&pin) : NULL;
    zone->resources.pinned = *cpus;
}

static int claim(const struct zone *zone, const cpu_set_t *cpus, struct err *e)
{
    const struct zoned *zoned = zone->zoned;
    return zoned->resources.has_claims ? xen_claim_cpus(zoned->xen, zone->info->domain, cpus, e) : 0;
}

static int set_pin(struct zone *zone, Hedge__V1__Pin__Reason reason, const cpu_set_t *cpus, struct err *e)
{
    if (reason == reason_of(zone) && CPU_EQUAL(cpus, &zone->resources.pinned))
        return 0;
    if (claim(zone, cpus, e) < 0)
        return -1;
    note_pin(zone, reason, cpus);
    records_note_zone(zone);
    events_emit_change(zone, zone->info->pin ? "zone.pin" : "zone.unpin",
                       zone->info->pin ? zone->info->pin->cpus : "");
    cpus_advance(zone);
    zone->zoned->resources.affinities_are_stale = true;
    return 0;
}

static void set_plain_affinities(struct zoned *zoned)
{
    struct node_resources *node = &zoned->resources;
    cpu_set_t pinned = resources_pinned_cpus(zoned), shared = cpus_without(&node->topology.online, &pinned);
    struct zone *zone = NULL;
    TAILQ_FOREACH (zone, &zoned->zones, siblings) {
        struct zone_resources *resources = &zone->resources;
        bool is_right = resources->has_plain_affinity ? !node->affinities_are_stale : !CPU_COUNT(&pinned);
        if (is_right || !is_managed(zone))
            continue;
        struct err e;
        if (xen_confine_domain(zoned->xen, zone->info->domain, zone->info->possible_cpus,
                               zone->info->pin ? &resources->pinned : &shared, &e) < 0)
            log_warning("zone %s: %s", zone->info->name, e.text);
        resources->has_plain_affinity = CPU_COUNT(&pinned) > 0;
    }
    node->affinities_are_stale = false;
}

/* Xen refuses CPUs that another has, so first each lets go of those that it loses. */
static void carry_out(struct zoned *zoned, const struct tenant *tenants)
{
    struct zone *zone = NULL;
    struct err e;
    for (int pass = 0; pass < 2; pass++) {
        const struct tenant *tenant = tenants;
        TAILQ_FOREACH (zone, &zoned->zones, siblings) {
            cpu_set_t kept = cpus_both(&tenant->cpus, &zone->resources.pinned);
            bool loses = !CPU_EQUAL(&kept, &zone->resources.pinned);
            int result = !is_managed(zone) ? 0
                         : pass == 1       ? set_pin(zone, tenant->reason, &tenant->cpus, &e)
                         : loses
                             ? set_pin(zone, CPU_COUNT(&kept) ? tenant->reason : PIN_REASON(NONE), &kept, &e)
                             : 0;
            if (result < 0)
                log_warning("zone %s: %s", zone->info->name, e.text);
            tenant++;
        }
    }
}

void pins_review(struct zoned *zoned)
{
    struct pin_plan plan = {.topology = &zoned->resources.topology,
                            .root_load_millis = zoned->resources.root_load_millis,
                            .shared_least = (uint32_t)zoned->settings->resources.shared_cpus};
    scoped_free struct tenant *tenants = NULL;
    const struct zone *zone = NULL;
    TAILQ_FOREACH (zone, &zoned->zones, siblings) {
        tenants = xreallocarray(tenants, plan.count + 1, sizeof *tenants);
        tenants[plan.count++] = describe(zone);
    }
    if (!tenants)
        return;
    plan.tenants = tenants;
    pin_plan_make(&plan);
    carry_out(zoned, tenants);
    if (!zoned->resources.has_claims)
        set_plain_affinities(zoned);
}

static void on_review_due(void *owner)
{
    pins_review(owner);
}

void pins_review_soon(struct zoned *zoned)
{
    timer_set(&zoned->resources.pins_timer, zoned->loop, 0, on_review_due, zoned);
}

static int check_listed(const struct zone *zone, const cpu_set_t *cpus, struct err *e)
{
    const struct xen_topology *topology = &zone->zoned->resources.topology;
    cpu_set_t possible = pins_possible(topology), absent = cpus_without(cpus, &topology->online);
    cpu_set_t roots = cpus_without(&topology->online, &possible);
    scoped_free char *all = cpu_list_format(&topology->online), *kept = cpu_list_format(&roots);
    if (CPU_COUNT(&absent))
        return err_set(e, EINVAL, "the node has only CPUs %s", all);
    if (cpus_overlap(cpus, &roots))
        return err_set(e, EINVAL, "CPU %s is kept for the root zone", kept);
    const struct zone *other = NULL;
    TAILQ_FOREACH (other, &zone->zoned->zones, siblings)
        if (other != zone && reason_of(other) > PIN_REASON(BUSY) &&
            cpus_overlap(cpus, &other->resources.pinned))
            return err_set(e, EBUSY, "zone %s is pinned to CPU %s", other->info->name,
                           other->info->pin->cpus);
    return 0;
}

int pins_choose_manual(struct zone *zone, const Hedge__V1__ResizeRequest *request, cpu_set_t *cpus,
                       struct err *e)
{
    struct xen_topology *topology = &zone->zoned->resources.topology;
    if (xen_read_topology(zone->zoned->xen, topology, e) < 0)
        return -1;
    if (request->pinning_case == HEDGE__V1__RESIZE_REQUEST__PINNING_PIN_CPUS) {
        if (cpu_list_parse(request->pin_cpus, cpus, e) < 0)
            return -1;
        *cpus = pins_whole_cores(topology, cpus);
        return check_listed(zone, cpus, e);
    }
    if (!request->pin_count)
        return err_set(e, EINVAL, "a zone is pinned to at least one CPU");
    cpu_set_t available = pins_possible(topology);
    const struct zone *other = NULL;
    TAILQ_FOREACH (other, &zone->zoned->zones, siblings)
        if (other != zone && reason_of(other) > PIN_REASON(BUSY))
            available = cpus_without(&available, &other->resources.pinned);
    struct tenant tenant = describe(zone);
    if (pins_choose(topology, &available, &tenant, request->pin_count, cpus))
        return 0;
    return err_set(e, EBUSY,
                   "%d of the node's %d CPUs can still be pinned, not %u; the root zone keeps a core",
                   CPU_COUNT(&available), CPU_COUNT(&topology->online), request->pin_count);
}

int pins_set_manual(struct zone *zone, const cpu_set_t *cpus, struct err *e)
{
    if (!CPU_COUNT(cpus) && reason_of(zone) == PIN_REASON(GUARANTEED))
        return err_set(e, EBUSY, "zone %s is pinned because it is guaranteed whole CPUs", zone->info->name);
    struct zone *other = NULL;
    TAILQ_FOREACH (other, &zone->zoned->zones, siblings)
        if (other != zone && cpus_overlap(cpus, &other->resources.pinned) &&
            set_pin(other, PIN_REASON(NONE), &(cpu_set_t){0}, e) < 0)
            return -1;
    zone->resources.busy_cpus = 0;
    zone->resources.busyness = (struct busyness){.was_pinned = true};
    return set_pin(zone, CPU_COUNT(cpus) ? PIN_REASON(MANUAL) : PIN_REASON(NONE), cpus, e);
}

void pins_adopt(struct zone *zone)
{
    cpu_set_t cpus = {0};
    struct err e;
    if (zone->info->pin && cpu_list_parse(zone->info->pin->cpus, &cpus, &e) < 0)
        CPU_ZERO(&cpus);
    /* The last zoned may have ended between a claim and its record. */
    if (claim(zone, &cpus, &e) < 0) {
        log_warning("zone %s: %s", zone->info->name, e.text);
        CPU_ZERO(&cpus);
    }
    note_pin(zone, reason_of(zone), &cpus);
    zone->resources.has_plain_affinity = zone->zoned->resources.affinities_are_stale = true;
    if (reason_of(zone) == PIN_REASON(BUSY)) {
        zone->resources.busy_cpus = (uint32_t)CPU_COUNT(&cpus);
        cpus_start_sampling(zone->zoned);
    }
}

/* Its teardown may take long, and needs no CPU of its own. */
void pins_forget(struct zone *zone)
{
    cpu_set_t none = {0};
    struct err ignored; /* the claim ends with the domain */
    if (CPU_COUNT(&zone->resources.pinned)) {
        claim(zone, &none, &ignored);
        zone->zoned->resources.affinities_are_stale = true;
    }
    note_pin(zone, PIN_REASON(NONE), &none);
    pins_review_soon(zone->zoned);
}
