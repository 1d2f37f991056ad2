/* The report stream: heartbeats and events. */
#pragma once

#include "idm/idm.h"

void report_open(struct idm *link);

/* Sends a heartbeat now and then at this interval, or with 0 no further one. */
void report_set_interval(uint32_t interval_ms);
void report_advance(void);
