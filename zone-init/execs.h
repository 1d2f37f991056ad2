/* The programs that start in the zone, as its kernel announces them. */
#pragma once

#include "lib/base.h"
#include "zone-init/wire.h"

/* A kernel without CONFIG_PROC_EVENTS announces none. */
void execs_open(void);

/* Fills in the event for the next one and returns true, or only counts it if they come too fast or `can_tell`
 * is false. The command holds until the next call. */
bool execs_take(Hedge__Idm__Event *event, bool can_tell);

/* Returns that count, and clears it. */
uint32_t execs_take_untold(void);
