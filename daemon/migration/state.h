/* What zoned keeps of migrations, beside the stored `info->migration`. */
#pragma once

#include <sys/queue.h>

#include "lib/timer.h"
#include "tools/xen/xen.h"

struct move_progress {
    char subject[48], activity[48];
    uint64_t done, total;
};

struct zone_move {
    /* At the source. */
    struct departure *departure;
    struct move_progress progress;
    struct err failure; /* of the last one */
    bool changes_address, is_inquiring;
    struct timer *retry;

    /* At the target. */
    struct arrival *arrival;
    struct xen_built_domain built;
};

struct node_migration {
    char *tunnel_path, *address; /* the second is where it listens, or NULL */
    sd_event_source *listener;
    unsigned connections;
    LIST_HEAD(, arrival) arrivals;
    LIST_HEAD(, takeover) takeovers;
};
