/* What the resource manager keeps of each zone and of the node. None of it is stored. */
#pragma once

#include "daemon/resources/pin-plan.h"
#include "proto/idm.pb-c.h"

struct zone_resources {
    /* memory.c */
    uint64_t allowance, ceiling, last_request, most_held;
    bool is_allowance_in_doubt; /* the last zoned may have told Xen and not the balloon */
    bool holds_still;           /* its memory is being copied */
    uint64_t wants_until, waits_until, gave_back_at;
    uint64_t over_since, held_when_over; /* while it holds more than its ceiling */
    uint64_t grows_until;                /* while a kernel that is not elastic is led to a higher limit */

    /* telling.c */
    Hedge__Idm__Size told;
    bool give_back;
    struct connection *call;
    struct timer *retry;
    struct err refusal;

    /* cpus.c, pins.c */
    uint16_t weight, cap; /* as Xen has them */
    uint32_t vcpus, load_millis, busy_cpus;
    uint64_t cpu_ns;
    struct busyness busyness;
    cpu_set_t pinned;
    bool has_plain_affinity;
};

struct node_resources {
    struct xen_topology topology;
    bool has_claims, affinities_are_stale;
    struct timer *memory_timer, *pins_timer, *sampler, *census;
    uint64_t starved_since;
    uint64_t sampled_at, hinted_at, root_cpu_ns;
    uint32_t root_load_millis;
};
