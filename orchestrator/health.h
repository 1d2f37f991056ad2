/* Calls each daemon every health.interval, and kills one that hangs. systemd starts it again. */
#pragma once

#include "orchestrator/daemons.h"

int health_start(struct err *e);

uint32_t health_count_hangs(enum daemon_index daemon);

/* It has missed its deadline, and not answered since. */
bool health_is_hung(enum daemon_index daemon);
