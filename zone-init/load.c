#include "zone-init/load.h"

#include "lib/units.h"

enum { IDLE_MILLIS = 50, BUSY_MILLIS = 500, CROWDED_MILLIS = 400 };
#define PATIENCE_NS (30 * NS_PER_S)

/* CPUs come at once, and go only when half of those left would have done for a while. */
static uint32_t cpus_for(struct load_history *history, const struct load *load)
{
    bool is_crowded = load->waiting_millis >= CROWDED_MILLIS;
    uint32_t peak = MAX(history->calm_ns ? history->calm_peak_millis : 0, load->used_millis);
    uint32_t enough = howmany(2 * peak, 1000);
    history->calm_peak_millis = peak;
    history->calm_ns = is_crowded || enough >= load->cpus ? 0 : history->calm_ns + load->elapsed_ns;
    if (is_crowded)
        return 2 * load->cpus;
    if (history->calm_ns < PATIENCE_NS)
        return load->cpus;
    history->calm_ns = 0;
    return enough;
}

struct load_advice load_judge(struct load_history *history, const struct load *load, uint32_t least_cpus,
                              uint32_t most_cpus)
{
    uint64_t waits_before = history->idle_ns / PATIENCE_NS;
    history->idle_ns = load->used_millis < IDLE_MILLIS ? history->idle_ns + load->elapsed_ns : 0;
    uint32_t cpus = cpus_for(history, load);
    return (struct load_advice){
        .cpus = MIN(MAX(cpus, least_cpus), most_cpus),
        .is_busy = load->used_millis >= BUSY_MILLIS,
        /* Twice, since some pages were still dirty the first time. */
        .drop_caches = history->idle_ns / PATIENCE_NS > waits_before && waits_before < 2,
    };
}
