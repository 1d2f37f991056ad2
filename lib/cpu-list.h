/* Sets of CPUs as people write them: "0-3,8". */
#pragma once

#include <sched.h>

#include "lib/base.h"

int cpu_list_parse(const char *text, cpu_set_t *cpus, struct err *e);
never_null char *cpu_list_format(const cpu_set_t *cpus);

static inline cpu_set_t cpus_both(const cpu_set_t *a, const cpu_set_t *b)
{
    cpu_set_t both;
    CPU_AND(&both, a, b);
    return both;
}

static inline cpu_set_t cpus_without(const cpu_set_t *all, const cpu_set_t *left_out)
{
    cpu_set_t rest = cpus_both(all, left_out);
    CPU_XOR(&rest, &rest, all);
    return rest;
}

static inline bool cpus_overlap(const cpu_set_t *a, const cpu_set_t *b)
{
    cpu_set_t both = cpus_both(a, b);
    return CPU_COUNT(&both) > 0;
}
