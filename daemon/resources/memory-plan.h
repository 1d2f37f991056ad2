/* Who gets the node's memory. docs/resources.md explains the terms. */
#pragma once

#include "lib/base.h"

struct holder {
    uint64_t held, limit, request;
    bool is_fixed; /* its allowance is not ours to change */
    bool waits;    /* its processes stand still for memory */

    /* The plan changes these. */
    bool wants, give_back;
    uint64_t allowance, ceiling;
};

struct memory_plan {
    struct holder *holders;
    size_t count;
    uint64_t free;     /* in Xen */
    uint64_t newcomer; /* to be found for a zone that is no holder yet, or that is fixed and grows */
    bool may_force;    /* a zone has starved long enough for the others to have given back what they can */

    /* Results. */
    uint64_t spare; /* before the newcomer */
    bool is_short, is_any_starved;
};

/* Xen needs some for its own work. */
#define MEMORY_KEPT_FREE (32 * MIB)

void memory_plan_make(struct memory_plan *plan);
