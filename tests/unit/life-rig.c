/* Chance, and timers on a clock that only the test moves. */
#include "tests/unit/life-rig.h"

#include "lib/units.h"
#include "tests/unit/idm-testing.h"

struct timer {
    LIST_ENTRY(timer) siblings;
    struct timer **home;
    uint64_t due_at;
    void (*expired)(void *owner);
    void *owner;
};

struct rig rig;
static LIST_HEAD(, timer) timers;

uint32_t rig_draw(uint32_t bound)
{
    return draw(&rig.dice, bound);
}

bool rig_one_in(uint32_t odds)
{
    return odds && rig_draw(odds) == 0;
}

int rig_may_fail(const char *operation, struct err *e)
{
    if (!rig_one_in(rig.failure_odds))
        return 0;
    rig_note("failed to %s", operation);
    return err_set(e, EIO, "failed to %s", operation);
}

/* The linker puts these in place of lib/units.c's. */
uint64_t __wrap_monotonic_ns(void);
uint64_t __wrap_realtime_ns(void);

uint64_t __wrap_monotonic_ns(void)
{
    return rig.now_ns;
}

uint64_t __wrap_realtime_ns(void)
{
    return rig.now_ns;
}

void timer_set(struct timer **timer, sd_event *loop, uint64_t delay_ms, void (*expired)(void *owner),
               void *owner)
{
    (void)loop;
    timer_cancel(timer);
    struct timer *made = *timer = xcalloc(1, sizeof *made);
    *made = (struct timer){
        .home = timer, .due_at = rig.now_ns + delay_ms * NS_PER_MS, .expired = expired, .owner = owner};
    LIST_INSERT_HEAD(&timers, made, siblings);
}

void timer_cancel(struct timer **timer)
{
    if (*timer)
        LIST_REMOVE(*timer, siblings);
    free(pointer_take(*timer));
}

bool rig_fire_due_timer(void)
{
    struct timer *timer = NULL, *chosen = NULL;
    uint32_t due = 0;
    LIST_FOREACH (timer, &timers, siblings) {
        require(*timer->home == timer);
        if (timer->due_at <= rig.now_ns && rig_one_in(++due))
            chosen = timer;
    }
    if (!chosen)
        return false;
    struct timer fired = *chosen;
    timer_cancel(fired.home);
    fired.expired(fired.owner);
    return true;
}

bool rig_skip_to_next_timer(void)
{
    uint64_t next = UINT64_MAX;
    const struct timer *timer = NULL;
    LIST_FOREACH (timer, &timers, siblings)
        next = MIN(next, timer->due_at);
    if (next == UINT64_MAX)
        return false;
    rig.now_ns = MAX(rig.now_ns, next);
    return rig_fire_due_timer();
}
