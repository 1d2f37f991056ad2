#include "daemon/pool/demand.h"

uint32_t demand_at(struct demand *demand, uint64_t now)
{
    uint64_t period = now / DEMAND_PERIOD_NS;
    if (period != demand->period) {
        demand->last_peak = period == demand->period + 1 ? demand->peak : 0;
        demand->peak = 0;
        demand->period = period;
    }
    return MAX(demand->peak, demand->last_peak);
}

void demand_note_start(struct demand *demand, uint64_t now)
{
    demand_at(demand, now);
    if (!demand->burst || now - demand->burst_began_at >= DEMAND_BURST_NS) {
        demand->burst_began_at = now;
        demand->burst = 0;
    }
    demand->burst++;
    demand->peak = MAX(demand->peak, demand->burst);
}

void demand_note_stock(struct demand *demand, uint64_t now)
{
    demand_at(demand, now);
    demand->last_peak++;
}
