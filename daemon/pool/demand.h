/* How many zones a pool should have ready: as many as the largest recent burst of starts took. */
#pragma once

#include "lib/units.h"

#define DEMAND_BURST_NS (10 * NS_PER_S)
/* A burst counts for the rest of its period, and for the next. */
#define DEMAND_PERIOD_NS (300 * NS_PER_S)

struct demand {
    uint64_t burst_began_at, period;
    uint32_t burst, peak, last_peak;
};

void demand_note_start(struct demand *demand, uint64_t now);
uint32_t demand_at(struct demand *demand, uint64_t now);

/* For each zone that the last zoned had kept ready. */
void demand_note_stock(struct demand *demand, uint64_t now);
