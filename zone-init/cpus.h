/* The zone's CPUs, of which the first few are online. */
#pragma once

#include "lib/base.h"

uint32_t cpus_online(void);

/* Since the boot, for how long some task has waited for a CPU. */
uint64_t cpus_waited_for_us(void);

/* In a child. */
int cpus_plug(uint32_t count, struct err *e);
