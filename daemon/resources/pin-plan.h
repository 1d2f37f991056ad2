/* Which zones have CPUs to themselves. docs/resources.md has the rules. */
#pragma once

#include "proto/zones.pb-c.h"
#include "tools/xen/xen.h"

#define PIN_REASON(name) HEDGE__V1__PIN__REASON__##name

struct tenant {
    uint32_t node; /* or XEN_ANY_NODE */
    uint32_t request_millis, load_millis;
    uint32_t guaranteed_cpus, busy_cpus; /* how many it would like, for each reason */

    /* The plan changes these, unless the pin is MANUAL. */
    Hedge__V1__Pin__Reason reason;
    cpu_set_t cpus;
};

struct pin_plan {
    const struct xen_topology *topology;
    struct tenant *tenants;
    size_t count;
    uint32_t root_load_millis;
    uint32_t shared_least; /* CPUs that no BUSY pin takes */
};

void pin_plan_make(struct pin_plan *plan);

/* All but the first core, which is the root zone's. */
cpu_set_t pins_possible(const struct xen_topology *topology);
cpu_set_t pins_whole_cores(const struct xen_topology *topology, const cpu_set_t *cpus);

/* Whole cores of `available`, with at least `count` CPUs. Returns false if there are too few. */
bool pins_choose(const struct xen_topology *topology, const cpu_set_t *available, const struct tenant *tenant,
                 uint32_t count, cpu_set_t *chosen);

/* Whether a zone has been busy, or idle, for long enough. It is told of one sample a second. */
struct busyness {
    uint32_t busy_samples, idle_samples, resting_samples;
    bool was_pinned;
};
bool busyness_wants_pin(struct busyness *busyness, uint32_t load_millis, uint32_t vcpus, bool is_pinned);
