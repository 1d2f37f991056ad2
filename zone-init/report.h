/* The report stream: heartbeats and events. */
#pragma once

#include "idm/idm.h"
#include "zone-init/wire.h"

void report_open(struct idm *link);

/* Sends a heartbeat now and then at this interval, or with 0 no further one. */
void report_set_interval(uint32_t interval_ms);
/* It is dropped if nobody is listening. */
void report_hint(Hedge__Idm__Event__Kind kind);

void report_advance(void);
