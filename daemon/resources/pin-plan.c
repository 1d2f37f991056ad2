#include "daemon/resources/pin-plan.h"

/* Of each CPU, in thousandths. The gaps between the two of each pair are what stops flapping. */
enum { BUSY_FROM = 700, IDLE_BELOW = 300 };
enum { SHARED_LOAD_TO_PIN = 700, SHARED_LOAD_TO_KEEP = 900 };
enum { SAMPLES_TO_PIN = 5, SAMPLES_TO_UNPIN = 10, SAMPLES_OF_REST = 30 };

#define each_tenant(tenant, plan) \
    for (struct tenant * (tenant) = (plan)->tenants; (tenant) < (plan)->tenants + (plan)->count; (tenant)++)

static uint32_t count_of(const cpu_set_t *cpus)
{
    return (uint32_t)CPU_COUNT(cpus);
}

static void add_core(const struct xen_topology *topology, uint32_t member, cpu_set_t *cpus)
{
    for (uint32_t cpu = 0; cpu < topology->cpu_end; cpu++)
        if (CPU_ISSET(cpu, &topology->online) && topology->core[cpu] == topology->core[member])
            CPU_SET(cpu, cpus);
}

cpu_set_t pins_whole_cores(const struct xen_topology *topology, const cpu_set_t *cpus)
{
    cpu_set_t whole = *cpus;
    for (uint32_t cpu = 0; cpu < topology->cpu_end; cpu++)
        if (CPU_ISSET(cpu, cpus) && CPU_ISSET(cpu, &topology->online))
            add_core(topology, cpu, &whole);
    return whole;
}

cpu_set_t pins_possible(const struct xen_topology *topology)
{
    cpu_set_t first = {0};
    add_core(topology, 0, &first);
    return cpus_without(&topology->online, &first);
}

static void take_from(const struct xen_topology *topology, const cpu_set_t *offered, uint32_t count,
                      cpu_set_t *chosen)
{
    for (uint32_t cpu = topology->cpu_end; cpu-- > 0;)
        if (CPU_ISSET(cpu, offered) && count_of(chosen) < count)
            add_core(topology, cpu, chosen);
}

/* Its own node if that will do, else another that will, else any. */
static cpu_set_t narrow_to_a_node(const struct xen_topology *topology, const cpu_set_t *available,
                                  uint32_t home, uint32_t count)
{
    for (uint32_t turn = 0; turn <= topology->node_count; turn++) {
        cpu_set_t there = xen_cpus_of_node(topology, turn ? turn - 1 : home);
        there = cpus_both(&there, available);
        if (count_of(&there) >= count)
            return there;
    }
    return *available;
}

bool pins_choose(const struct xen_topology *topology, const cpu_set_t *available, const struct tenant *tenant,
                 uint32_t count, cpu_set_t *chosen)
{
    cpu_set_t offered = narrow_to_a_node(topology, available, tenant->node, count);
    cpu_set_t own = cpus_both(&tenant->cpus, available), own_there = cpus_both(&own, &offered);
    CPU_ZERO(chosen);
    /* Moving costs it its caches. */
    take_from(topology, count_of(&own) >= count ? &own : &own_there, count, chosen);
    take_from(topology, &offered, count, chosen);
    return count_of(chosen) >= count;
}

struct others {
    cpu_set_t pinned;
    uint32_t request_millis, load_millis; /* of those that share CPUs */
};

/* Pins for a lesser reason give way. */
static struct others survey(const struct pin_plan *plan, const struct tenant *but,
                            Hedge__V1__Pin__Reason reason)
{
    struct others others = {.load_millis = plan->root_load_millis};
    each_tenant (tenant, plan) {
        if (tenant == but)
            continue;
        if (tenant->reason >= reason) {
            CPU_OR(&others.pinned, &others.pinned, &tenant->cpus);
        } else {
            others.request_millis += tenant->request_millis;
            others.load_millis += tenant->load_millis;
        }
    }
    return others;
}

static bool can_pin(const struct pin_plan *plan, const struct tenant *tenant, Hedge__V1__Pin__Reason reason,
                    cpu_set_t *chosen)
{
    bool for_load = reason == PIN_REASON(BUSY);
    uint32_t count = for_load ? tenant->busy_cpus : tenant->guaranteed_cpus;
    if (!count)
        return false;
    struct others others = survey(plan, tenant, reason);
    cpu_set_t possible = pins_possible(plan->topology);
    cpu_set_t available = cpus_without(&possible, &others.pinned);
    if (for_load && tenant->node != XEN_ANY_NODE) {
        cpu_set_t home = xen_cpus_of_node(plan->topology, tenant->node);
        available = cpus_both(&available, &home);
    }
    if (!pins_choose(plan->topology, &available, tenant, count, chosen))
        return false;
    uint32_t shared = count_of(&plan->topology->online) - count_of(&others.pinned) - count_of(chosen);
    uint32_t bearable = shared * (tenant->reason == reason ? SHARED_LOAD_TO_KEEP : SHARED_LOAD_TO_PIN);
    return others.request_millis <= shared * 1000 &&
           (!for_load || (shared >= plan->shared_least && others.load_millis <= bearable));
}

static void decide(struct pin_plan *plan, Hedge__V1__Pin__Reason reason)
{
    each_tenant (tenant, plan) {
        cpu_set_t chosen;
        if (tenant->reason > reason)
            continue;
        if (can_pin(plan, tenant, reason, &chosen)) {
            tenant->reason = reason;
            tenant->cpus = chosen;
        } else if (tenant->reason == reason) {
            tenant->reason = PIN_REASON(NONE);
            CPU_ZERO(&tenant->cpus);
        }
    }
}

void pin_plan_make(struct pin_plan *plan)
{
    decide(plan, PIN_REASON(GUARANTEED));
    decide(plan, PIN_REASON(BUSY));
}

bool busyness_wants_pin(struct busyness *busyness, uint32_t load_millis, uint32_t vcpus, bool is_pinned)
{
    busyness->busy_samples = load_millis >= BUSY_FROM * vcpus ? busyness->busy_samples + 1 : 0;
    busyness->idle_samples = load_millis < IDLE_BELOW * vcpus ? busyness->idle_samples + 1 : 0;
    if (busyness->was_pinned && !is_pinned)
        busyness->resting_samples = SAMPLES_OF_REST;
    else if (busyness->resting_samples)
        busyness->resting_samples--;
    busyness->was_pinned = is_pinned;
    if (is_pinned)
        return busyness->idle_samples < SAMPLES_TO_UNPIN;
    return busyness->busy_samples >= SAMPLES_TO_PIN && !busyness->resting_samples;
}
