/* What zoned keeps of a zone's sleep, beside the stored `info->sleep`. */
#pragma once

#include "lib/connection.h"
#include "lib/timer.h"
#include "proto/network.pb-c.h"

struct idleness {
    struct connection *watch; /* on its packets */
    struct timer *timer;
    uint64_t since, cpu_ns;
    bool has_waited, is_reached;
};

struct zone_sleep {
    struct idleness idle;
    uint64_t uncapped_since; /* while it falls asleep or wakes */
    uint32_t debt_ms;        /* for that; it has to be idle at least this long */
    bool is_unasked;         /* it falls asleep by itself */
    bool is_to_wake;
    Hedge__Net__Probes *probes; /* what TLS from kubelet has woken it for, or NULL */
    size_t probes_passed;       /* how many of those, in its last trial */
    size_t containers_probed;   /* those that ran when its idle time began */
    bool is_only_probed;        /* since it fell asleep */
    unsigned wishes;            /* calls that wait for it to sleep */
    unsigned readers;           /* likewise, and it sleeps until they have read its files */
    unsigned falls, setbacks;   /* each counts up, for those who wait */
    struct err failure;         /* the last setback */

    bool has_remains; /* its old domain may still be there */
    bool is_roused;   /* its domain has been told to go on */
    struct connection *packet_watch;
    struct timer *retry, *watch_retry, *patience;
};
