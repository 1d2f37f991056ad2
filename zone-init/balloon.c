#include "zone-init/balloon.h"

#include "lib/file.h"
#include "lib/units.h"
#include "lib/zone-limits.h"
#include "zone-init/counters.h"
#include "zone-init/loop.h"
#include "zone-init/report.h"

#define ELASTIC "/sys/kernel/mm/elastic"

/* The warden passes on ten events a second. */
#define NEWS_INTERVAL_NS (200 * NS_PER_MS)

enum { USES_REMEMBERED = 3 };

struct state {
    uint64_t size, used, allowance;
};

static int state_file = -1;
static uint64_t next_news_at, recent_uses[USES_REMEMBERED];
static bool has_grown, was_short, was_stalled, is_still;

/* Reading it clears the kernel's news, so they are kept here. */
static struct state read_state(void)
{
    struct counters counters = counters_read(state_file);
    bool is_short = counters_get(&counters, "short ");
    has_grown |= is_short;
    was_short |= is_short;
    was_stalled |= counters_get(&counters, "stalled ") != 0;
    return (struct state){counters_get(&counters, "size_kb ") * KIB,
                          counters_get(&counters, "used_kb ") * KIB,
                          counters_get(&counters, "allowance_kb ") * KIB};
}

static int write_kib(const char *path, uint64_t bytes, struct err *e)
{
    return file_write_number(AT_FDCWD, path, bytes / KIB, e);
}

int balloon_open(struct err *e)
{
    state_file = open(ELASTIC "/state", O_RDONLY | O_CLOEXEC);
    if (state_file < 0)
        return errno == ENOENT ? 0 : err_sys(e, "open " ELASTIC "/state");
    return loop_watch(state_file, EPOLLPRI, e);
}

int balloon_set_ceiling(uint64_t ceiling, struct err *e)
{
    return state_file < 0 ? 0 : write_kib(ELASTIC "/ceiling_kb", ceiling, e);
}

int balloon_hold_still(bool holds, struct err *e)
{
    is_still = holds;
    return holds && state_file >= 0 ? write_kib(BALLOON "/target_kb", read_state().size, e) : 0;
}

void balloon_advance(uint64_t ceiling)
{
    if (state_file < 0 || !ceiling || !(loop_ready(state_file) || was_short || was_stalled))
        return;
    uint64_t now = monotonic_ns();
    if (now < next_news_at) {
        loop_wake_at(next_news_at);
        return;
    }
    loop_clear(state_file);
    struct state state = read_state();
    /* Early enough for the answer to come before the kernel has to stop. */
    bool is_near = state.size + MAX(32 * MIB, state.size / 2) > state.allowance && state.allowance < ceiling;
    if (was_stalled || (was_short && is_near))
        report_hint(was_stalled ? EVENT(WAITS_FOR_MEMORY) : EVENT(WANTS_MEMORY));
    if (was_short || was_stalled)
        next_news_at = now + NEWS_INTERVAL_NS;
    was_short = was_stalled = false;
}

uint64_t balloon_shrink(uint64_t ceiling, bool at_once)
{
    static unsigned turn;
    if (state_file < 0 || is_still)
        return 0;
    struct state state = read_state();
    /* A peak between two looks shows only in the growth that it caused. */
    recent_uses[turn++ % USES_REMEMBERED] = has_grown ? state.size : state.used;
    has_grown = false;
    uint64_t used = state.used;
    for (size_t i = 0; !at_once && i < USES_REMEMBERED; i++)
        used = MAX(used, recent_uses[i]);
    /* More than the kernel's own margin, or it would grow again. */
    uint64_t target = MIN(MAX(roundup(used + MAX(3 * MIB, used / 8), MIB), ZONE_MEMORY_LEAST), ceiling);
    struct err ignored; /* it then keeps what it has */
    if (target < state.size && write_kib(BALLOON "/target_kb", target, &ignored) == 0)
        return target;
    return state.size;
}
