#include "orchestrator/back-off.h"

/* The first is shorter than the units' watchdog, which would take over. */
enum { LONGEST_PAUSE_MS = 8 * 60 * 1000, FORGOTTEN_AFTER_MS = 30 * 60 * 1000 };

bool back_off_allows(struct back_off *back_off, uint64_t now_ms, uint64_t first_pause_ms)
{
    uint64_t passed_ms = now_ms - back_off->killed_at_ms;
    if (passed_ms < back_off->pause_ms)
        return false;
    bool is_fresh = !back_off->pause_ms || passed_ms >= FORGOTTEN_AFTER_MS;
    back_off->pause_ms = MIN(is_fresh ? first_pause_ms : 2 * back_off->pause_ms, LONGEST_PAUSE_MS);
    back_off->killed_at_ms = now_ms;
    return true;
}
