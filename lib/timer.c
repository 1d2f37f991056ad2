#include "lib/timer.h"

struct timer {
    struct timer **home;
    sd_event_source *source;
    void (*expired)(void *owner);
    void *owner;
};

static int on_due(sd_event_source *source, void *userdata)
{
    (void)source;
    struct timer fired = *(struct timer *)userdata;
    timer_cancel(fired.home);
    fired.expired(fired.owner);
    return 0;
}

static int on_time(sd_event_source *source, uint64_t time, void *userdata)
{
    (void)time;
    return on_due(source, userdata);
}

void timer_set(struct timer **timer, sd_event *loop, uint64_t delay_ms, void (*expired)(void *owner),
               void *owner)
{
    enum { ACCURACY_US = 1000 };
    timer_cancel(timer);
    struct timer *made = xcalloc(1, sizeof *made);
    *made = (struct timer){.home = timer, .expired = expired, .owner = owner};
    /* With no delay it runs on the loop's next turn, and no clock has to be programmed. */
    int result = delay_ms ? sd_event_add_time_relative(loop, &made->source, CLOCK_MONOTONIC, delay_ms * 1000,
                                                       ACCURACY_US, on_time, made)
                          : sd_event_add_defer(loop, &made->source, on_due, made);
    if (result < 0)
        abort(); /* only for want of memory */
    *timer = made;
}

void timer_cancel(struct timer **timer)
{
    if (*timer)
        sd_event_source_disable_unref((*timer)->source);
    free(pointer_take(*timer));
}
