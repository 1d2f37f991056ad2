/* What a zone's use of its CPUs calls for. */
#pragma once

#include "lib/base.h"

struct load {
    uint64_t elapsed_ns;
    uint32_t used_millis;    /* thousandths of a CPU */
    uint32_t waiting_millis; /* thousandths of the time, in which some task waited for one */
    uint32_t cpus;           /* online */
};

struct load_history {
    uint64_t calm_ns, idle_ns;
    uint32_t calm_peak_millis;
};

struct load_advice {
    uint32_t cpus;
    bool is_busy, drop_caches;
};

struct load_advice load_judge(struct load_history *history, const struct load *load, uint32_t least_cpus,
                              uint32_t most_cpus);
