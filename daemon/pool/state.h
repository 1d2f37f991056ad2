/* What the pool keeps of a warm zone, and of the node. */
#pragma once

#include "daemon/pool/demand.h"

struct warmth {
    bool is_warm;    /* it is nobody's, and the API does not show it */
    bool is_ready;   /* and it is paused, with its devices connected */
    bool is_held;    /* or it is paused half-way through its boot, for another zone's start */
    uint64_t recipe; /* once it is ready: a digest of what it was made from, but for its kernel */
    uint64_t reserved_until;
};

/* The pool of one kernel. Its zones are the warm ones with that kernel's id. */
struct shelf {
    char *kernel, *kernel_id; /* the id is NULL while the name leads to no kernel that can be kept warm */
    struct demand demand;
    uint64_t warm_starts, cold_starts;
    struct err problem; /* why it is not being filled */
    uint64_t rests_until;
};

enum { SHELVES_MAX = 8 };

struct warm_pool {
    struct shelf shelves[SHELVES_MAX]; /* the first is the default kernel's */
    uint64_t recipe;
    uint64_t disturbed_at, waiting_since, yielded_at, review_due_at;
    bool is_yielding;
    struct timer *timer;
};
